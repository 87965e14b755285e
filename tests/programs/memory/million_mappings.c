// One million mappings are live at once, made out of order. Lookups find the right one,
// the gaps between them stay absent, and every value comes back.
#include "check.h"

enum { N = 1000000, BLOCK = 1000, STEP = 7919 };

int main(void) {
  int dev = omp_get_default_device(), *slots = malloc(2L * N * sizeof *slots);
  for (long i = 0; i < N; i++) {
    long k = i / BLOCK * STEP % (N / BLOCK) * BLOCK + i * STEP % BLOCK;
    int *p = slots + 2 * k;
    *p = k;
#pragma omp target enter data map(to: p[0:1])
  }
  for (int k = 0; k < N; k += 100) {
    int *p = slots + 2 * k;
    CHECK(omp_target_is_present(p, dev) && !omp_target_is_present(p + 1, dev));
#pragma omp target map(present, alloc: p[0:1])
    *p = -*p;
  }
  for (int k = 0; k < N; k++) {
    int *p = slots + 2 * k;
#pragma omp target exit data map(from: p[0:1])
    CHECK(*p == (k % 100 ? k : -k));
  }
  CHECK(!omp_target_is_present(slots, dev));
  free(slots);
}
