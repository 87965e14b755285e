// One thread forks while another starts the devices and loads their images.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

int global = 1;
#pragma omp declare target(global)

static atomic_int done;

static void *use_every_device(void *unused) {
  for (int device = 0; device < omp_get_num_devices(); device++) {
    int seen = 0;
#pragma omp target device(device) map(from: seen)
    seen = global;
    CHECK(seen == 1);
  }
  done = 1;
  return NULL;
}

static void wait_for_children(void) {
  for (int status; wait(&status) > 0;) CHECK(status == 0);
}

static void race(void) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, use_every_device, NULL));
  for (int forks = 0; forks < 20 && !done; forks++)
    if (fork() == 0) alarm(20), use_every_device(NULL), _exit(0);
  CHECK(!pthread_join(thread, NULL));
  wait_for_children();
}

int main(void) {
  // Each round needs a process that has not offloaded yet.
  for (int round = 0; round < 20; round++) {
    if (fork() == 0) race(), _exit(0);
    wait_for_children();
  }
}
