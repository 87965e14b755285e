// What the timed programs share. Each is ordinary OpenMP, so one binary runs on any runtime.
//   PROGRAM         lists its workloads
//   PROGRAM NAME    prints nanoseconds per operation, or fails if a result is wrong
#pragma once

#include <string.h>

#include "check.h"

// Runs the statement in growing batches for 0.15 s; `reps` counts the runs.
#define TIMED(...) \
  long reps = 0; double secs; \
  { double t0 = omp_get_wtime(); \
    for (long batch = 1; (secs = omp_get_wtime() - t0) < 0.15; batch += batch < 4096 ? batch : 0) \
      for (long k = 0; k < batch; k++, reps++) { __VA_ARGS__; } }

static inline unsigned next_random(unsigned *s) { return (*s = *s * 1664525u + 1013904223u) >> 8; }

static inline void enter(char *p, long n) {
#pragma omp target enter data map(alloc: p[:n])
}
static inline void leave(char *p, long n) {
#pragma omp target exit data map(release: p[:n])
}

// Starts the runtime, and checks that regions leave the host.
static inline void start_device(void) {
  int on_host = 1;
#pragma omp target map(from: on_host)
  on_host = omp_is_initial_device();
  CHECK(!on_host);
}

// `run` gives seconds per operation. A list ends with a null name.
typedef struct { const char *name; double (*run)(void); } Workload;
#define WORKLOAD(f) {#f, f}

static inline int run_workload(const Workload *list, const char *name) {
  for (; list->name; list++) {
    if (!name) puts(list->name);
    else if (!strcmp(name, list->name)) return start_device(), printf("%.2f\n", list->run() * 1e9), 0;
  }
  return name ? fprintf(stderr, "no workload named %s\n", name), 2 : 0;
}
