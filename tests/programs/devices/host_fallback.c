// ENV: OMP_TARGET_OFFLOAD=disabled
// ENV: OMP_TARGET_OFFLOAD=DISABLED LIGHTER_SIM_DEVICES=2
// With no device, every construct runs on the host and on the host's data.
#include "check.h"

int main(void) {
  int x = 1, on_host = 0, *p = &x;
  CHECK(omp_get_num_devices() == 0 && omp_get_initial_device() == 0);
#pragma omp target enter data map(to: x)
#pragma omp target data map(to: x) use_device_ptr(p)
  {
#pragma omp target map(to: x) map(from: on_host)
    x++, on_host = omp_is_initial_device();
#pragma omp target update from(x)
#pragma omp target map(to: x) nowait
    x++;
#pragma omp taskwait
    CHECK(p == &x);
  }
#pragma omp target exit data map(from: x)
  CHECK(on_host && x == 3);

  int *block = omp_target_alloc(sizeof x, 0);
  CHECK(block && !omp_target_memcpy(block, &x, sizeof x, 0, 0, 0, 0) && *block == 3);
  omp_target_free(block, 0);
}
