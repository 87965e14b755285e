// Associated storage is present with an infinite count, and stays the program's to free.
#include "check.h"

int main(void) {
  int device = omp_get_default_device(), a[4] = {1, 2, 3, 4};
  int *block = omp_target_alloc(3 * sizeof a, device);
  CHECK(!omp_target_associate_ptr(a, block, sizeof a, sizeof a, device));
  CHECK(!omp_target_associate_ptr(a, block, sizeof a, sizeof a, device));
  CHECK(mapped(a) == block + 4 && mapped(a + 3) == block + 7);
  CHECK(!omp_target_is_present(a, device + 1));

#pragma omp target update to(a)
  a[0] = 10;
#pragma omp target map(tofrom: a)
  a[1] += a[0];
  CHECK(a[1] == 2 && PEEK(a[1]) == 3);
#pragma omp target exit data map(delete: a)
#pragma omp target exit data map(always, from: a[1:1])
  CHECK(a[0] == 10 && a[1] == 3 && present(a));

  CHECK(!omp_target_disassociate_ptr(a, device) && !present(a));
  int seen = 0;
#pragma omp target map(tofrom: a) map(from: seen) is_device_ptr(block)
  a[1] = 99, seen = block[5] + a[0];
  CHECK(seen == 13 && a[1] == 99);

  CHECK(!omp_target_associate_ptr(a, block, sizeof a, 0, device) && mapped(a) == block);
  CHECK(!omp_target_disassociate_ptr(a, device));
  omp_target_free(block, device);
}
