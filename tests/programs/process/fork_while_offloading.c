// SIMULATOR-ONLY: the child of a fork cannot use CUDA
// The child of a fork offloads whatever the parent's other threads were doing, even on their data.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 4, LARGE = 1 << 16 };

static int small[8], large[LARGE], kept[1];
static atomic_int running, released, done;

// Each array gets 7 on the host, and must come back with 8.
static void offload_in_child(void) {
  pid_t child = fork();
  if (child == 0) {
    alarm(20);
    small[0] = large[0] = 7;
    for (int device = 0; device < omp_get_num_devices(); device++) {
      CHECK(!omp_target_is_present(small, device) && !omp_target_is_present(large, device));
      omp_target_free(omp_target_alloc(1 << 20, device), device);
    }
#pragma omp target
    small[0]++, large[0]++, kept[0]++;
#pragma omp target exit data map(from: kept)
    _exit(small[0] != 8 || large[0] != 8 || kept[0] != 1);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

// The simulator's kernels reach the host's flags.
static void *stay_in_a_kernel(void *unused) {
  atomic_int *started = &running, *may_end = &released;
#pragma omp target is_device_ptr(started, may_end)
  for (*started = 1; !*may_end;) small[1] = large[1] = 1;
  return NULL;
}

static void *keep_offloading(void *number) {
  for (int device = 0; !done; device = (long)number == 0 ? (device + 1) % 4 : 0) {
#pragma omp target device(device)
    small[1] = kept[0];
#pragma omp target device(device) map(to: kept)
    large[1] = kept[0];
    omp_target_free(omp_target_alloc(1 << 20, device), device);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
#pragma omp target enter data map(to: kept)
  CHECK(!pthread_create(threads, NULL, stay_in_a_kernel, NULL));
  while (!running) usleep(1000);
  offload_in_child();
  released = 1;
  CHECK(!pthread_join(threads[0], NULL));

  for (long t = 0; t < THREADS; t++) CHECK(!pthread_create(threads + t, NULL, keep_offloading, (void *)t));
  for (int forks = 0; forks < 100; forks++) offload_in_child();
  done = 1;
  for (int t = 0; t < THREADS; t++) CHECK(!pthread_join(threads[t], NULL));
}
