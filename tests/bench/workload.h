// What the timed programs share. Each is ordinary OpenMP, so one binary runs on any runtime.
//   PROGRAM              lists its workloads, each with what bounds it if it has a floor
//   PROGRAM NAME         prints nanoseconds per operation, or fails if a result is wrong
//   PROGRAM NAME floor   the same for the part of the work that no offload runtime can avoid
// and, if it is built with -DNULL_DRIVER for `null_driver.c`,
//   PROGRAM NAME calls   prints driver calls per operation
#pragma once

#include <string.h>
#include <time.h>

#ifndef __clang__
// check.h names it, and GCC 12 lacks it. No workload that GCC builds calls it.
#include <omp.h>
void *omp_get_mapped_ptr(const void *, int);
#endif
#include "check.h"

static inline double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

#ifdef NULL_DRIVER
#include <dlfcn.h>

// That driver computes nothing, so conditions are evaluated but not judged. The benchmark first
// runs the build without this flag on the virtual GPU, where they are.
#undef CHECK
#define CHECK(...) __asm__ volatile("" : : "r"(!!(__VA_ARGS__)))

// Set if calls are counted. Each then stands for a nanosecond, so no workload needs a second form.
static long (*driver_calls)(void);
#define DRIVER_CALLS (driver_calls ? driver_calls() : 0)
#define SECONDS_OR_CALLS(seconds, calls) (driver_calls ? (calls) * 1e-9 : (seconds))

static inline void count_calls(void) {
  driver_calls = (long (*)(void))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "null_driver_calls");
  if (!driver_calls) FAIL("libcuda.so.1 is not the null driver\n");
}
#else
#define DRIVER_CALLS 0
#define SECONDS_OR_CALLS(seconds, calls) ((void)(calls), (seconds))
static inline void count_calls(void) { FAIL("calls are counted only with -DNULL_DRIVER\n"); }
#endif

// Runs the statement in growing batches for 0.15 s; `reps` counts the runs.
#define TIMED(...) \
  long reps = 0; double secs; \
  { long calls0 = DRIVER_CALLS; double t0 = now(); \
    for (long batch = 1; (secs = now() - t0) < 0.15; batch += batch < 4096 && secs < 0.03 ? batch : 0) \
      for (long k = 0; k < batch; k++, reps++) { __VA_ARGS__; } \
    secs = SECONDS_OR_CALLS(secs, DRIVER_CALLS - calls0); }

// Hides a pointer, and what it leads to, from the optimiser.
static inline void *opaque(void *p) {
  __asm__ volatile("" : "+r"(p) : : "memory");
  return p;
}

static inline char *filled(size_t size) { return (char *)opaque(memset(malloc(size), 1, size)); }

// The floor of a workload that copies `size` bytes out and back.
static inline double round_trip(size_t size) {
  char *a = filled(size), *b = filled(size);
  TIMED(memcpy(opaque(b), a, size); memcpy(opaque(a), b, size));
  return secs / reps;
}

static inline unsigned next_random(unsigned *s) { return (*s = *s * 1664525u + 1013904223u) >> 8; }

#ifdef _OPENMP
static inline void enter(char *p, long n) {
#pragma omp target enter data map(alloc: p[:n])
}
static inline void leave(char *p, long n) {
#pragma omp target exit data map(release: p[:n])
}

// Starts the runtime, and checks that regions leave the host.
static inline void start_device(void) {
#ifdef __clang__
  int on_host = 1;
#pragma omp target map(from: on_host)
  on_host = omp_is_initial_device();
#else
  // The device of gomp_device.c runs the host's code, so only its memory tells it apart.
  int on_host = 0;
#pragma omp target map(to: on_host)
  on_host = 1;
#endif
  CHECK(!on_host);
}
#else
// A program without OpenMP that uses `run_workload` has its own.
void start_device(void);
#endif

// The functions give seconds per operation. A list ends with a null name.
typedef struct { const char *name; double (*run)(void), (*floor)(void); const char *bound; } Workload;
#define WORKLOAD(f) {#f, f, 0, ""}
#define BOUND(f, by) {#f, f, f##_floor, by}

static inline int run_workload(const Workload *list, int argc, char **argv) {
  for (; list->name; list++) {
    if (argc < 2) printf("%s\t%s\n", list->name, list->bound);
    else if (!strcmp(argv[1], list->name)) {
      start_device();
      const char *mode = argc > 2 ? argv[2] : "";
      if (!strcmp(mode, "calls")) count_calls();
      return printf("%.2f\n", (!strcmp(mode, "floor") && list->floor ? list->floor : list->run)() * 1e9), 0;
    }
  }
  return argc < 2 ? 0 : (fprintf(stderr, "no workload named %s\n", argv[1]), 2);
}
