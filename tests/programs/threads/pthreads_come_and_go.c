// 200 waves of four short-lived pthreads offload, the first wave racing to start the runtime.
// A mapping made by a thread that has ended is picked up and removed by the next wave.
#include <pthread.h>

#include "check.h"

enum { WAVES = 200, THREADS = 4 };
typedef struct { int wave, *cell; } Job;

static void *work(void *argument) {
  Job *job = argument;
  int *p = job->cell, dev = job->wave / 2 % omp_get_num_devices();
  if (job->wave % 2 == 0) {
#pragma omp target enter data map(to: p[0:1]) device(dev)
  }
#pragma omp target map(present, alloc: p[0:1]) device(dev)
  ++*p;
  if (job->wave % 2 == 1) {
#pragma omp target exit data map(from: p[0:1]) device(dev)
  }
  return NULL;
}

int main(void) {
  int cells[THREADS] = {0};
  for (int wave = 0; wave < WAVES; wave++) {
    pthread_t threads[THREADS];
    Job jobs[THREADS];
    for (int t = 0; t < THREADS; t++) {
      jobs[t] = (Job){wave, &cells[t]};
      CHECK(!pthread_create(&threads[t], NULL, work, &jobs[t]));
    }
    for (int t = 0; t < THREADS; t++) CHECK(!pthread_join(threads[t], NULL));
  }
  for (int t = 0; t < THREADS; t++) CHECK(cells[t] == WAVES);
}
