// libomp ends its helper threads with any thread of the program's, and `nowait` works without them.
// ENV: THREAD=defers
// ENV: THREAD=launches
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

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

int main(void) {
  alarm(30);
  for (int round = 0; round < 3; round++) {
    pthread_t thread;
    defer(NULL);
    CHECK(!pthread_create(&thread, NULL, strcmp(getenv("THREAD"), "defers") ? launch : defer, NULL));
    CHECK(!pthread_join(thread, NULL));
  }
  CHECK(count == 6);
}
