// Each function wastes time in one of the ways that `lighter profile` finds, unless it is built
// with -DFIXED.
#include <stdio.h>

enum { N = 1 << 20, STEPS = 10 };

static double field[N], weights[N], sources[N], scratch[N], forces[N], spare[N];

// A kernel that the functions below call on data that is mapped already.
static void relax(const double *by) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) field[i] = 0.5 * field[i] + by[i];
}

static void duplicate_transfer(void) {
#pragma omp target data map(to : weights)
  for (int step = 0; step < STEPS; step++) {
#ifndef FIXED
#pragma omp target update to(weights) // duplicate-transfer: the host never changes it
#endif
    relax(weights);
  }
}

static void round_trip(void) {
#ifndef FIXED
#pragma omp target data map(tofrom : sources) // round-trip: no kernel changes it
#else
#pragma omp target data map(to : sources)
#endif
  relax(sources);
}

static void repeated_allocation(void) {
#ifdef FIXED
#pragma omp target data map(alloc : scratch)
#endif
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for map(alloc : scratch) // repeated-allocation
    for (int i = 0; i < N; i++) {
      scratch[i] = field[i] * field[i];
      field[i] -= 0.01 * scratch[i];
    }
  }
}

static void unused_transfer(void) {
#ifndef FIXED
#pragma omp target enter data map(to : forces) // unused-transfer: the update replaces it
#else
#pragma omp target enter data map(alloc : forces)
#endif
  forces[1]++;
#pragma omp target update to(forces)
  relax(forces);
#pragma omp target exit data map(release : forces)
}

static void unused_allocation(void) {
#ifndef FIXED
#pragma omp target data map(alloc : spare) // unused-allocation: no kernel names it
#endif
  spare[0] = 1;
}

int main(void) {
  for (int i = 0; i < N; i++) field[i] = 1, weights[i] = i % 7, sources[i] = i % 3;
#pragma omp target data map(tofrom : field)
  {
    duplicate_transfer();
    round_trip();
    repeated_allocation();
    unused_transfer();
    unused_allocation();
  }
  printf("%.6f\n", field[N - 1] + spare[0]);
}
