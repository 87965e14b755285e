// A pause keeps mappings and allocations, and regions work after it.
// EXPECT: omp_pause_resource: device number '17' out of range
// EXPECT: omp_pause_resource: 9 is no kind of pause
#include "check.h"

static int total(void) {
  int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 100; i++) sum += i;
  return sum;
}

int main(void) {
  int x = 3;
#pragma omp target enter data map(to : x)
  x = 0;
  CHECK(total() == 4950);
  CHECK(!omp_pause_resource(omp_pause_soft, 0) && !omp_pause_resource(omp_pause_hard, 1));
  CHECK(PEEK(x) == 3 && total() == 4950);
  CHECK(!omp_pause_resource(omp_pause_soft, -1));
  CHECK(total() == 4950);
#pragma omp parallel // libomp refuses a second pause until it has been used again.
  CHECK(omp_get_level() == 1);
  CHECK(omp_pause_resource(omp_pause_soft, 17));
  CHECK(omp_pause_resource((omp_pause_resource_t)9, 0));
  CHECK(!omp_pause_resource_all(omp_pause_hard));
  CHECK(PEEK(x) == 3 && total() == 4950);
}
