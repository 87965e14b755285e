// Memory that a program has unmapped does not all stay with the pool.
#include "resident.h"

enum { BLOCK = 4 << 20, COUNT = 256 };

int main(void) {
  void *blocks[COUNT];
  long before = resident_bytes();
  for (int i = 0; i < COUNT; i++) {
    blocks[i] = omp_target_alloc(BLOCK, 0);
    CHECK(blocks[i] && omp_target_memset(blocks[i], 1, BLOCK, 0));
  }
  for (int i = 0; i < COUNT; i++) omp_target_free(blocks[i], 0);
  CHECK(resident_bytes() - before < 3L * BLOCK * COUNT / 4);
}
