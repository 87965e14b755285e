// ENV: DEVICES=4
// ENV: DEVICES=1 LIGHTER_SIM_DEVICES=1
// ENV: DEVICES=16 LIGHTER_SIM_DEVICES=0x10
// ENV: DEVICES=3 LIGHTER_SIM_DEVICES=3 OMP_DEFAULT_DEVICE=2
// Each device has its own table and memory. A construct goes to the default device unless it names
// another, and to the host if it names that.
#include "check.h"

static int runs_on_host(int device) {
  int on_host = -1;
#pragma omp target map(from: on_host) device(device)
  on_host = omp_is_initial_device();
  return on_host;
}

static void only_the_default_device_has_it(void) {
  int x = 0;
#pragma omp target data map(to: x)
  for (int d = 0; d < omp_get_num_devices(); d++)
    CHECK(!!omp_target_is_present(&x, d) == (d == omp_get_default_device()));
}

static void the_host_is_its_own_copy(int host) {
  int x = 1;
#pragma omp target data map(to: x) device(host)
  {
#pragma omp target map(to: x) device(host)
    x++;
#pragma omp target update from(x) device(host)
    CHECK(x == 2 && !omp_target_is_present(&x, 0));
  }
  CHECK(runs_on_host(host) && omp_get_mapped_ptr(&x, host) == &x);
}

int main(void) {
  int devices = omp_get_num_devices(), x;
  CHECK(devices == atoi(getenv("DEVICES")));
  CHECK(omp_get_initial_device() == devices && omp_get_device_num() == devices);
  only_the_default_device_has_it();
  for (int d = 0; d < devices; d++) {
    omp_set_default_device(d);
    only_the_default_device_has_it();
    x = d;
#pragma omp target enter data map(to: x)
  }
  for (int d = 0; d < devices; d++) {
#pragma omp target exit data map(from: x) device(d)
    CHECK(x == d && !runs_on_host(d));
  }
  the_host_is_its_own_copy(devices);
}
