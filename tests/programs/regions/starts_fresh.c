// SIMULATOR-ONLY: only the simulator's regions run on host threads, and read OMP_NUM_THREADS
// ENV: OMP_NUM_THREADS=3
// A region starts in a team of its own, wherever the host thread that reaches it stands.
#include "check.h"

static void region(void) {
#pragma omp target
  {
    CHECK(omp_get_level() == 0 && omp_get_active_level() == 0 && !omp_in_parallel());
    CHECK(omp_get_thread_num() == 0 && omp_get_num_threads() == 1);
    CHECK(omp_get_team_num() == 0 && omp_get_num_teams() == 1);
    CHECK(omp_get_max_threads() == 3 && omp_get_max_active_levels() == 1);
    CHECK(omp_get_ancestor_thread_num(0) == 0 && omp_get_ancestor_thread_num(1) == -1);
    CHECK(omp_get_team_size(0) == 1 && omp_get_team_size(-1) == -1);
  }
  // Here a construct is the first to call the runtime.
  int iterations = 0, threads = 0;
#pragma omp target map(tofrom: iterations)
  {
#pragma omp for
    for (int i = 0; i < 100; i++) iterations++;
#pragma omp single
    iterations++;
  }
#pragma omp target parallel reduction(+: threads)
  {
    threads++;
    CHECK(omp_get_level() == 1 && omp_get_active_level() == 1 && omp_get_team_size(1) == 3);
    CHECK(omp_get_ancestor_thread_num(1) == omp_get_thread_num());
  }
  CHECK(iterations == 101 && threads == 3);
}

int main(void) {
  region();
#pragma omp parallel num_threads(2)
  {
    int thread = omp_get_thread_num();
    region();
#pragma omp parallel num_threads(1)
    region();
    CHECK(omp_get_thread_num() == thread && omp_get_level() == 1);
  }
#pragma omp teams num_teams(2)
#pragma omp parallel num_threads(1)
  region();
#pragma omp task final(1)
#pragma omp target
  CHECK(!omp_in_final() && !omp_in_explicit_task());
#pragma omp parallel num_threads(1)
#pragma omp task final(1)
#pragma omp target
  {
    CHECK(!omp_in_final() && !omp_in_explicit_task());
#pragma omp task
    CHECK(!omp_in_final() && omp_in_explicit_task());
  }
#pragma omp target nowait
  CHECK(omp_get_level() == 0 && omp_get_thread_num() == 0 && omp_get_num_threads() == 1);
#pragma omp taskwait
}
