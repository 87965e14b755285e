// ENV: KMP_TEAMS_THREAD_LIMIT=64 OMP_NUM_THREADS=2
// Parallel constructs inside a region, and regions inside a parallel construct.
#include "check.h"

enum { N = 10000 };

static long sum_below(int n, int teams) {
  long sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum) num_teams(teams)
  for (int i = 0; i < n; i++) sum += i;
  return sum;
}

int main(void) {
  CHECK(sum_below(0, 1) == 0 && sum_below(N, 1) == N * (N - 1L) / 2 && sum_below(N, 2) == sum_below(N, 1));
  int counts[4] = {0}, threads = 0;
#pragma omp target teams distribute parallel for reduction(+: counts[0:4])
  for (int i = 0; i < N; i++) counts[i % 4]++;
  CHECK(counts[0] == N / 4 && counts[3] == N / 4);
#pragma omp parallel num_threads(2)
#pragma omp critical
#pragma omp target parallel num_threads(1) map(tofrom: threads)
  threads++;
  CHECK(threads == 2);
}
