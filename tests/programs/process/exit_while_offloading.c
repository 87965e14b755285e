// main calls exit(0) while four pthreads keep offloading; the process must end with status 0.
// Legal POSIX, but OpenMP itself promises nothing here: a robustness check.
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { THREADS = 4, N = 256 };
static atomic_int running;

static void *work(void *unused) {
  for (unsigned r = 0;; r++) {
    unsigned a[N];
#pragma omp target map(from: a)
    for (int i = 0; i < N; i++) a[i] = r + i;
    CHECK(a[N - 1] == r + N - 1);
    if (r == 100) running++;
  }
}

int main(void) {
  pthread_t thread;
  for (int t = 0; t < THREADS; t++) CHECK(!pthread_create(&thread, NULL, work, NULL));
  while (running < THREADS) sched_yield();
  exit(0);
}
