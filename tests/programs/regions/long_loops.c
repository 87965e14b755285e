// SIMULATOR-ONLY: billions of iterations, to test the simulator's own division of loops
// ENV: OMP_NUM_THREADS=3
// FLAGS: -O2
// Every iteration runs once, also where a round of chunks would overflow the loop's variable.
#include <limits.h>

#include "check.h"

#define RUNS_ONCE(type, trips, ...)                                                                \
  do {                                                                                             \
    volatile type given = trips;                                                                   \
    type n = given, last = 0;                                                                      \
    unsigned long count = 0, sum = 0;                                                              \
    PRAGMA(omp target __VA_ARGS__ reduction(+: count, sum) lastprivate(last) map(tofrom: last))    \
    for (type i = 0; i < n; i++) count++, sum += (unsigned)i, last = i;                            \
    CHECK(count == n && sum == (unsigned long)n * (n - 1) / 2 && last == n - 1);                   \
  } while (0)

int main(void) {
  RUNS_ONCE(int, 1500000000, teams distribute num_teams(100000) dist_schedule(static, 10240));
  RUNS_ONCE(int, INT_MAX, teams distribute parallel for num_teams(2) dist_schedule(static, 1 << 20));
  RUNS_ONCE(int, INT_MAX, teams distribute num_teams(1) dist_schedule(static, 1 << 20));
  RUNS_ONCE(int, INT_MAX - 5, parallel for schedule(static, 1 << 29));
  RUNS_ONCE(unsigned, UINT_MAX, parallel for schedule(static, 1 << 20));
  RUNS_ONCE(int, INT_MAX, teams distribute parallel for num_teams(1) schedule(static, 1));
}
