// A program whose time is in its kernels: n bodies, mapped anew in each step. It prints the
// nanoseconds of processor time in a step.
#include "workload.h"
#include <time.h>

enum { BODIES = 2048, STEPS = 50 };

int main(void) {
  static double position[BODIES], pull[BODIES];
  for (int i = 0; i < BODIES; i++) position[i] = i;
  start_device();
  clock_t start = clock();
  for (int step = 0; step < STEPS; step++) {
#pragma omp target map(to: position) map(from: pull)
    for (int i = 0; i < BODIES; i++) {
      pull[i] = 0;
      for (int j = 0; j < BODIES; j++) {
        double apart = position[j] - position[i];
        pull[i] += apart / (apart * apart + 1);
      }
    }
    for (int i = 0; i < BODIES; i++) position[i] += 1e-3 * pull[i];
  }
  CHECK(position[0] > 0);
  printf("%.0f\n", 1e9 * (clock() - start) / CLOCKS_PER_SEC / STEPS);
}
