// Associations that span the table's regions, and blocks that come straight back after a free.
#include "check.h"

int main(void) {
  enum { SIZE = 40 << 20 };
  char *host = malloc(SIZE), *block = omp_target_alloc(SIZE, 0);
  for (size_t size = 1; size <= SIZE; size *= 7) {
    CHECK(!omp_target_associate_ptr(host, block, size, 0, 0));
    for (size_t at = 0; at < size; at += 1 + size / 13) CHECK(mapped(host + at) == block + at);
    CHECK(!mapped(host + size) && !omp_target_disassociate_ptr(host, 0));
    CHECK(!mapped(host) && !mapped(host + size - 1));
  }

  char *first = omp_target_alloc(100, 0);
  omp_target_free(first, 0);
  char *again = omp_target_alloc(100, 0), *other = omp_target_alloc(100, 0);
  CHECK(again == first && other != first);
  omp_target_free(again, 0);
  omp_target_free(other, 0);
  again = omp_target_alloc(100, 0);
  CHECK(again != omp_target_alloc(100, 0));
}
