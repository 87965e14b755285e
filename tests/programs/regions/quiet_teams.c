// SIMULATOR-ONLY: it tests how the simulator uses libomp
// ENV: OMP_NUM_THREADS=1
// ENV: OMP_NUM_THREADS=3 KMP_CONSISTENCY_CHECK=all
// In a large league, libomp hears of a team only when a routine needs that, and no answer shows it.
// This image must import nothing of libomp's that the simulator does not replace, but barriers.
#include "check.h"

enum { TEAMS = 500, N = 3000 };

static void asks(int team) {
  CHECK(omp_get_thread_num() == 0 && omp_get_num_threads() == 1);
  if (team % 3 == 0) CHECK(omp_get_level() == 0 && omp_get_max_threads() == 1);
#pragma omp parallel num_threads(5)
  {
    CHECK(omp_get_team_num() == team && omp_get_num_threads() == 1);
#pragma omp barrier
    if (team % 4 == 0) {
      CHECK(omp_get_level() == 1 && omp_get_team_size(1) == 1 && omp_get_thread_limit() == 64);
      omp_set_schedule(omp_sched_guided, 9);
    }
    if (team % 5 == 0) {
#pragma omp parallel
      CHECK(omp_get_level() == 2 && !omp_in_parallel() && omp_get_team_num() == team);
    }
  }
  omp_sched_t kind;
  int chunk;
  if (team % 8 == 0) CHECK((omp_get_schedule(&kind, &chunk), chunk != 9) && omp_get_level() == 0);
  if (team % 7 == 0) omp_set_schedule(omp_sched_guided, 9);
}

int main(void) {
  int runs[N] = {0}, threads = 0, usual = omp_get_max_threads();
  long sum = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(64)
  asks(omp_get_team_num());
#pragma omp target teams distribute parallel for num_teams(TEAMS) num_threads(9) reduction(+: sum)
  for (int i = 0; i < N; i++) sum += i, runs[i] += 1 + omp_get_team_num();
  for (int i = 0; i < N; i++) CHECK(runs[i] == 1 + i / (N / TEAMS));
  CHECK(sum == N * (N - 1) / 2);
  // A small league has room for more threads, if a clause asks.
#pragma omp target teams num_teams(8) reduction(+: sum)
  {
#pragma omp parallel reduction(+: sum)
    sum -= 1;
#pragma omp parallel num_threads(3) reduction(+: sum)
    sum -= 100;
  }
  CHECK(sum == N * (N - 1) / 2 - 8 * 301);
  // No clause of a team is left over for the host.
#pragma omp parallel reduction(+: threads)
  threads++;
  CHECK(threads == usual && omp_get_level() == 0);
}
