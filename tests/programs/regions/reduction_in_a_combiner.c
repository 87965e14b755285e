// ENV: OMP_NUM_THREADS=4 OMP_MAX_ACTIVE_LEVELS=2
// A combiner may have a reduction of its own, on one thread or several, and still runs alone.
#include "check.h"
#include "nap.h"

struct count {
  long n;
  int threads;
};

static long total(long a, long b, int threads) {
  long sum = 0;
#pragma omp parallel for num_threads(threads) reduction(+: sum)
  for (int i = 0; i < 2; i++) sum += i ? a : b;
  nap(1000);
  return sum;
}

#pragma omp declare reduction(add: struct count: omp_out.n = total(omp_out.n, omp_in.n, omp_in.threads)) \
    initializer(omp_priv = {0, omp_orig.threads})

int main(void) {
  for (int threads = 1; threads <= 8; threads *= 2) {
    struct count count = {0, threads};
#pragma omp target teams distribute num_teams(6) reduction(add: count)
    for (int i = 0; i < 100; i++) count.n++;
    CHECK(count.n == 100);
  }
}
