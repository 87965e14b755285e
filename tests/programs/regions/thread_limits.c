// GPU-FLAGS: -DGPU
// ENV: OMP_NUM_THREADS=8 OMP_MAX_ACTIVE_LEVELS=2
// A thread limit holds for all the threads of a team, nested ones included.
#include "check.h"

int main(void) {
#pragma omp target teams num_teams(4) thread_limit(3)
#pragma omp parallel num_threads(5)
  CHECK(omp_get_num_threads() == 3 && omp_get_thread_limit() == 3);
#pragma omp target thread_limit(2)
#pragma omp parallel
  CHECK(omp_get_num_threads() == 2 && omp_get_thread_limit() == 2);
#ifndef GPU // There a nested region has one thread.
  int threads = 0;
#pragma omp target teams num_teams(1) thread_limit(4) map(tofrom: threads)
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(4)
#pragma omp atomic
  threads += omp_get_thread_limit() == 4;
  CHECK(threads == 4);
#endif
}
