// GPU-FLAGS: -DGPU
// ENV: OMP_NUM_THREADS=3
// A deferred region may be issued while earlier ones run, and each has its teams and clauses.
#include "check.h"
#include "nap.h"

enum { JOBS = 24, N = 1000 };

#ifdef GPU
enum { DEFAULT_THREADS = 128 };
#else
enum { DEFAULT_THREADS = 3 };
#endif

static void issue_jobs(void) {
  int limits[JOBS] = {0};
  long sums[JOBS] = {0};
  for (int j = 0; j < JOBS; j++) {
    int limit = j % 3;
#pragma omp target teams distribute parallel for num_teams(1 + j % 4) reduction(+: sums[j:1]) nowait
    for (int i = 0; i < N; i++) sums[j] += i + (i == 0 ? nap(10000) : 0);
    if (limit) {
#pragma omp target parallel thread_limit(limit) map(from: limits[j:1]) nowait
#pragma omp single
      limits[j] = omp_get_num_threads();
    } else {
#pragma omp target parallel map(from: limits[j:1]) nowait
#pragma omp single
      limits[j] = omp_get_num_threads();
    }
    nap(1000);
  }
#pragma omp taskwait
  for (int j = 0; j < JOBS; j++)
    CHECK(sums[j] == N * (N - 1) / 2 && limits[j] == (j % 3 ? j % 3 : DEFAULT_THREADS));
}

int main(void) {
  issue_jobs();
#pragma omp parallel
  issue_jobs();
}
