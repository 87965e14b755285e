// SIMULATOR-ONLY: the cap is the simulator's
// ENV: OMP_NUM_THREADS=2 OMP_MAX_ACTIVE_LEVELS=2
// FLAGS: -fopenmp-version=60
// However a region asks for a GPU's number of threads, it gets 64, unless it insists.
#include "check.h"

#define COUNT(threads) PRAGMA(omp atomic) threads++

int main(void) {
  int clause = 0, limited = 0, routine = 0, nested = 0, strict = 0;
#pragma omp target parallel num_threads(300) map(clause)
  COUNT(clause);
#pragma omp target parallel thread_limit(1024) num_threads(1024) map(limited)
  COUNT(limited);
#pragma omp target map(routine)
  {
    omp_set_num_threads(300);
#pragma omp parallel
    COUNT(routine);
  }
#pragma omp target parallel num_threads(32) map(nested)
#pragma omp parallel num_threads(32)
  COUNT(nested);
  CHECK(clause == 64 && limited == 64 && routine == 64 && nested == 64);
#pragma omp target parallel num_threads(strict: 70) map(strict)
  COUNT(strict);
  CHECK(strict == 70);
}
