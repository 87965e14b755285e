// ENV: STEP=1
// ENV: STEP=199999
// ENV: STEP=7919
// A live mapping costs under 200 bytes beside its data, in ascending, descending and mixed order.
#include "resident.h"

enum { N = 200000, SIZE = 16 };

int main(void) {
  long step = atol(getenv("STEP"));
  char *slots = malloc(N * SIZE);
#pragma omp target
  {}
  long before = resident_bytes();
  for (long i = 0; i < N; i++) {
#pragma omp target enter data map(to: slots[i * step % N * SIZE:SIZE])
  }
  long each = (resident_bytes() - before) / N - SIZE;
  printf("%ld bytes per mapping\n", each);
  fflush(stdout);
  CHECK(present(slots + N * SIZE - 1) && each < 200);
}
