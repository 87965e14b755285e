// GPU-FLAGS: -DGPU
// ENV: OMP_NUM_THREADS=1
// ENV: OMP_NUM_THREADS=4 KMP_CONSISTENCY_CHECK=all
// Every team that is asked for exists, and the teams divide loops and combine reductions.
#include "check.h"

enum { MOST_TEAMS = 1000, N = 103 };

#ifdef GPU // LLVM's device runtime gets that `lastprivate` wrong, under LLVM's own runtime too.
enum { KNOWS_THE_LAST_CHUNK = 0 };
#else
enum { KNOWS_THE_LAST_CHUNK = 1 };
#endif

static void each_team_runs_once(int teams) {
  int runs[MOST_TEAMS] = {0};
  double total = 0;
#pragma omp target teams num_teams(teams) reduction(+: total)
  {
    total += omp_get_team_num();
#pragma omp parallel
#pragma omp master
    runs[omp_get_team_num()] += omp_get_num_teams() == teams && omp_get_level() == 1;
  }
  for (int team = 0; team < MOST_TEAMS; team++) CHECK(runs[team] == (team < teams));
  CHECK(total == teams * (teams - 1) / 2);
}

#define DIVIDES(type, teams, n)                                                                    \
  do {                                                                                             \
    int runs[N] = {0}, owner[N];                                                                   \
    type even = 0, chunked = 0;                                                                    \
    PRAGMA(omp target teams distribute num_teams(teams) lastprivate(even) map(tofrom: even))       \
    for (type i = 0; i < n; i++) runs[even = i]++;                                                 \
    PRAGMA(omp target teams distribute parallel for num_teams(teams) dist_schedule(static, 4)      \
           lastprivate(chunked) map(tofrom: chunked))                                              \
    for (type i = 0; i < n; i++) runs[chunked = i]++, owner[i] = omp_get_team_num();               \
    for (int i = 0; i < N; i++) CHECK(i < n ? runs[i] == 2 && owner[i] == i / 4 % teams : !runs[i]); \
    CHECK(n == 0 || (even == n - 1 && (chunked == n - 1 || !KNOWS_THE_LAST_CHUNK)));               \
  } while (0)

int main(void) {
  int counts[] = {1, 3, 8, MOST_TEAMS}, sizes[] = {0, 1, 5, N};
  for (int c = 0; c < 4; c++) {
    int teams = counts[c];
    each_team_runs_once(teams);
    for (int s = 0; s < 4; s++) {
      int n = sizes[s];
      DIVIDES(int, teams, n);
      DIVIDES(unsigned, teams, n);
      DIVIDES(long, teams, n);
      DIVIDES(unsigned long, teams, n);
    }
  }
}
