// FLAGS: -fopenmp-extensions
// EXPECT: error: Trying to disassociate a pointer with a non-zero hold reference count: 'x'
#include "check.h"

int main(void) {
  int x = 0;
#pragma omp target data map(ompx_hold, alloc: x)
  CHECK(omp_target_disassociate_ptr(&x, omp_get_default_device()) && present(&x));
}
