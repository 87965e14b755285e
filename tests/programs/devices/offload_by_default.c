// ENV: OMP_TARGET_OFFLOAD=default
// ENV: OMP_TARGET_OFFLOAD=MANDATORY
// A region runs on a device unless its if clause is false.
#include "check.h"

int main(void) {
  for (int offload = 0; offload < 2; offload++) {
    int x = 1, on_host = -1;
#pragma omp target map(to: x) map(from: on_host) if(offload)
    x++, on_host = omp_is_initial_device();
    CHECK(on_host == !offload && x == 2 - offload);
  }
}
