// libomp ends its helper threads with any thread of the program's, and `nowait` works without them.
// ENV: THREAD=defers
// ENV: THREAD=launches
// ENV: THREAD=overtakes
#include <pthread.h>
#include <string.h>

#include "check.h"
#include "nap.h"

static int count;

static void *defer(void *unused) {
#pragma omp target nowait map(count)
  count++;
#pragma omp taskwait
  return NULL;
}

static void *launch(void *unused) {
#pragma omp target map(count)
  count++;
  return NULL;
}

// The thread ends while a chain of the main thread's is pending.
static void overtake_a_chain(void) {
  int links = 0;
  pthread_t thread;
  for (int i = 0; i < 2000; i++) {
#pragma omp target nowait map(links) depend(inout: links)
    links += !nap(50);
    if (i == 500) CHECK(!pthread_create(&thread, NULL, launch, NULL));
    if (i == 1000) CHECK(!pthread_join(thread, NULL));
  }
#pragma omp taskwait
  CHECK(links == 2000 && count-- == 1);
}

int main(void) {
  alarm(30);
  if (!strcmp(getenv("THREAD"), "overtakes")) overtake_a_chain();
  for (int round = 0; round < 3; round++) {
    pthread_t thread;
    defer(NULL);
    CHECK(!pthread_create(&thread, NULL, strcmp(getenv("THREAD"), "defers") ? launch : defer, NULL));
    CHECK(!pthread_join(thread, NULL));
  }
  CHECK(count == 6);
}
