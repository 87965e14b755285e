// Devices can be started ahead of their use, and work after a deinitialization.
#include "check.h"
#include "lighter.h"

int main(void) {
  int x = 1;
  __tgt_rtl_init();
  __tgt_init_all_rtls();
#pragma omp target enter data map(to : x) device(3)
  __tgt_rtl_deinit();
#pragma omp target map(always, from : x) device(3)
  x++;
  CHECK(x == 2 && !llvm_omp_target_dynamic_shared_alloc());
}
