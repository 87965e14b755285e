// A thread that is not main calls exit while others map, launch and allocate. Each of many
// children ends with the status that it asked for.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { CHILDREN = 20, STATUS = 42 };
static atomic_int rounds;
static int shared[64];

static void *work(void *number) {
  for (int device = (long)number;; rounds++) {
    int own[64] = {1};
#pragma omp target map(to: shared) map(tofrom: own) device(device)
    own[0] += shared[0] + !omp_is_initial_device();
    CHECK(own[0] == 2);
    omp_target_free(omp_target_alloc(100, device), device);
  }
}

static void *quit(void *after) {
  while (rounds < (long)after) sched_yield();
  exit(STATUS);
}

int main(void) {
  for (long child = 0; child < CHILDREN; child++) {
    if (fork() == 0) {
      pthread_t thread;
      for (long t = 0; t < 2; t++) CHECK(!pthread_create(&thread, NULL, work, (void *)t));
      CHECK(!pthread_create(&thread, NULL, quit, (void *)(1 + child * child * 5)));
      work(0);
    }
    int status;
    CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == STATUS);
  }
}
