// SIMULATOR-ONLY: a GPU's kernels cannot use the host's memory
// The simulator's kernels can use the host's memory, and so can the host by either of its numbers.
#include "check.h"

int main(void) {
  int x[4] = {0}, *p = x;
  for (int device = -1; device <= omp_get_num_devices(); device++) {
    CHECK(omp_target_is_accessible(x, sizeof x, device));
    CHECK(!omp_target_is_accessible(NULL, 4, device));
  }
#pragma omp target is_device_ptr(p)
  p[1] = 5;
  CHECK(x[1] == 5);
}
