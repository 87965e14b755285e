// ENV: LIGHTER_SIM_MEMORY=16M
// Memory that the pool has cached, in any size and for any thread, serves a request of another
// size before the device is out of memory.
#include "check.h"

enum { MEMORY = 16 << 20, LARGE = 14 << 20, MOST = 1 << 16 };

static void churn(size_t size) {
  static _Thread_local void *blocks[MOST];
  int count = 0;
  while (count < MOST && count * size < MEMORY / 8) CHECK(blocks[count++] = omp_target_alloc(size, 0));
  while (count) omp_target_free(blocks[--count], 0);
}

int main(void) {
  char *large = calloc(LARGE, 1);
  for (size_t size = 48; size < MEMORY / 8; size *= 3) {
#pragma omp parallel num_threads(2)
    churn(size);
#pragma omp target map(tofrom: large[0:LARGE])
    large[LARGE - 1]++;
  }
  CHECK(large[LARGE - 1] == 10);
}
