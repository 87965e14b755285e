// SIMULATOR-ONLY: it tests the simulator's own division of loops, with billions of iterations
// ENV: OMP_NUM_THREADS=1
// ENV: OMP_NUM_THREADS=3 KMP_CONSISTENCY_CHECK=all
// ENV: OMP_NUM_THREADS=7
// A static schedule gives each thread the iterations that libomp gives it on the host.
#include <string.h>

#include "check.h"

enum { N = 103 };

#define OWNERS(where, owner, last, type, n, ...)                                                   \
  PRAGMA(omp where lastprivate(last) __VA_ARGS__)                                                  \
  for (type i = n; i > 0; i--) owner[i - 1] += 1 + omp_get_thread_num(), last = i;

#define AGREES(type, n, ...)                                                                       \
  do {                                                                                             \
    int host[N] = {0}, device[N] = {0};                                                            \
    type host_last = 0, last = 0;                                                                  \
    OWNERS(parallel for, host, host_last, type, n, __VA_ARGS__)                                    \
    OWNERS(target parallel for map(tofrom: last), device, last, type, n, __VA_ARGS__)              \
    CHECK(!memcmp(host, device, sizeof host) && last == (n > 0));                                  \
  } while (0)

#define SCHEDULES(type, n)                                                                         \
  AGREES(type, n);                                                                                 \
  AGREES(type, n, schedule(static, 1));                                                            \
  AGREES(type, n, schedule(monotonic: static, 4));                                                 \
  AGREES(type, n, schedule(static, 1000))

// libomp 19 runs some iterations of this schedule many times, so it is no reference.
static void simd_chunks(int n) {
  int runs[N] = {0}, owner[N];
#pragma omp target parallel for schedule(simd: static, 8)
  for (int i = 0; i < n; i++) runs[i]++, owner[i] = omp_get_thread_num();
  for (int i = 0; i < n; i++) CHECK(runs[i] == 1 && owner[i] == owner[i / 8 * 8]);
}

// The step past a part's end must not wrap around. The optimiser makes each part one addition.
#define NEARLY_ALL(type, n, ...)                                                                   \
  do {                                                                                             \
    long count = 0;                                                                                \
    type end = n;                                                                                  \
    PRAGMA(omp target __VA_ARGS__ reduction(+: count))                                             \
    for (type i = 0; i < end; i++) count++;                                                        \
    CHECK(count == n);                                                                             \
  } while (0)

int main(void) {
  NEARLY_ALL(int, 2000000000, teams distribute parallel for num_teams(4));
  NEARLY_ALL(unsigned, 4000000000, teams distribute parallel for num_teams(4));
  NEARLY_ALL(int, 2000000000, teams distribute num_teams(4) dist_schedule(static, 500000000));
  NEARLY_ALL(int, 2000000000, parallel for num_threads(4) schedule(static, 500000000));
  for (int n = 0; n <= N; n += 1 + n / 4) {
    SCHEDULES(int, n);
    SCHEDULES(unsigned long, n);
    simd_chunks(n);
  }
  int ran[2] = {0}, last = 0;
#pragma omp target parallel map(tofrom: last)
#pragma omp sections lastprivate(last)
  {
    ran[0]++, last = 1;
#pragma omp section
    ran[1]++, last = 2;
  }
  CHECK(ran[0] == 1 && ran[1] == 1 && last == 2);
}
