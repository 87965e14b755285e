// Threads launch on two arrays while another keeps entering and exiting them. Whoever leaves last
// copies back, so no increment is lost and nothing stays mapped.
#include "check.h"

enum { THREADS = 4, ROUNDS = 50000 };
static long left[THREADS], right[THREADS];

int main(void) {
#pragma omp parallel num_threads(THREADS)
  for (int round = 0, me = omp_get_thread_num(); round < ROUNDS; round++) {
    if (me == 0 && round % 100 == 0) {
#pragma omp target enter data map(to: left, right)
    }
#pragma omp target map(tofrom: left, right)
    left[me]++, right[me] += 2;
    if (me == 0 && round % 100 == 90) {
#pragma omp target exit data map(from: left)
#pragma omp target exit data map(from: right)
    }
  }
  for (int t = 0; t < THREADS; t++) CHECK(left[t] == ROUNDS && right[t] == 2 * ROUNDS);
  CHECK(!present(left) && !present(right));
}
