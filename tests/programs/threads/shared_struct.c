// Threads map one struct and what it points at, so that attachment races with unmapping, while
// others map arrays of very different sizes.
#include "check.h"

typedef struct { int len, *data; } Vec;
#pragma omp declare mapper(deep: Vec v) map(v, v.data[0:v.len])
enum { LEN = 300, ROUNDS = 3000 };
static int table[LEN];
static Vec vec = {LEN, table};

int main(void) {
  for (int i = 0; i < LEN; i++) table[i] = 2 * i;
  unsigned long host = (unsigned long)table;
#pragma omp parallel num_threads(6)
  for (int r = 0; r < ROUNDS; r++) {
    int seen = -1, k = r % LEN, n = 1 << r % 18;
    char *own = malloc(n);
    if (omp_get_thread_num() % 2) {
#pragma omp target map(mapper(deep), to: vec) map(from: seen) map(alloc: own[0:n])
      seen = (unsigned long)vec.data == host ? -1 : vec.data[k], own[n - 1] = 1;
    } else {
#pragma omp target map(to: vec, vec.data[0:LEN]) map(from: seen)
      seen = (unsigned long)vec.data == host ? -1 : vec.data[k];
    }
    CHECK(seen == 2 * k && vec.data == table);
    free(own);
  }
  CHECK(!present(&vec) && !present(table));
}
