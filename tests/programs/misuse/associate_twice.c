// EXPECT: omp_target_associate_ptr
// Storage that is present cannot be associated with other device memory.
#include "check.h"

int main(void) {
  int a[8] = {0};
  char *one = omp_target_alloc(sizeof a, 0), *other = omp_target_alloc(sizeof a, 0);
  CHECK(!omp_target_associate_ptr(a, one, sizeof a, 0, 0));
  CHECK(omp_target_associate_ptr(a, other, sizeof a, 0, 0));
  CHECK(omp_target_associate_ptr(a + 4, other, sizeof a, 0, 0));
  CHECK(mapped(a) == one && mapped(a + 4) == one + 4 * sizeof *a);
}
