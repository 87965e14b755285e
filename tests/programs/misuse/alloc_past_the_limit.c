// ENV: LIGHTER_SIM_MEMORY=1M
// EXPECT: ^recovered$
// Each device has its own limit, and a refused allocation costs nothing.
#include "check.h"

int main(void) {
  enum { SIZE = 600000 };
  void *first = omp_target_alloc(SIZE, 0);
  CHECK(first && !omp_target_alloc(SIZE, 0) && omp_target_alloc(SIZE, 1));
  omp_target_free(first, 0);
  CHECK(omp_target_alloc(SIZE, 0));
  puts("recovered");
}
