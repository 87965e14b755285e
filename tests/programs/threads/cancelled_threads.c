// A thread that is cancelled ends at its own next cancellation point, and never in a construct.
// ENV: LIBOMPTARGET_INFO=0
// ENV: LIBOMPTARGET_INFO=64 LIGHTER_POOL_LIMIT=0
// EXPECT: ^done$
#include <pthread.h>
#include <unistd.h>

#include "check.h"
#include "nap.h"

enum { THREADS = 4, LARGE = 1 << 15 };

static int large[LARGE], small[1];

static void *cancelled_before_its_first_construct(void *count) {
  int *n = count;
  CHECK(!pthread_cancel(pthread_self()));
#pragma omp target map(n[:1])
  nap(1), ++*n;
#pragma omp target enter data map(to: large, small[:0])
#pragma omp target exit data map(from: large)
  ++*n;
  pthread_testcancel();
  return NULL;
}

static void *contend(void *unused) {
  for (;; pthread_testcancel()) {
#pragma omp target data map(tofrom: large, small)
#pragma omp target
    large[0] = small[0];
  }
}

static void join_cancelled(pthread_t thread) {
  void *result;
  CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
}

int main(void) {
  pthread_t threads[THREADS];
  int count = 0;
  CHECK(!pthread_create(threads, NULL, cancelled_before_its_first_construct, &count));
  join_cancelled(threads[0]);
  CHECK(count == 2);
  for (int round = 0; round < 20; round++) {
    for (int t = 0; t < THREADS; t++) CHECK(!pthread_create(threads + t, NULL, contend, NULL));
    usleep(5000);
    for (int t = 0; t < THREADS; t++) CHECK(!pthread_cancel(threads[t]));
    for (int t = 0; t < THREADS; t++) join_cancelled(threads[t]);
    CHECK(!present(large) && !present(small));
  }
  puts("done");
}
