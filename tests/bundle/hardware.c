// Workloads that mean something only on an NVIDIA GPU. Each gives seconds, as the others do,
// except that `memory_2m` gives bytes.
#define _GNU_SOURCE
#include <cuda.h>
#include <sched.h>

#include "../bench/workload.h"
#include "nap.h"

enum { MIB = 1 << 20, GIB = 1 << 30 };

static size_t free_bytes(void) {
  size_t free, total;
  CHECK(!cuMemGetInfo(&free, &total));
  return free;
}

// The device memory that each of 1,000 mappings of 2 MiB takes.
static double memory_2m(void) {
  char *p = malloc(1000L * 2 * MIB);
  size_t before = free_bytes();
  for (long i = 0; i < 1000; i++) enter(p + i * 2 * MIB, 2 * MIB);
  return (before - free_bytes()) / 1000.0 * 1e-9;
}

// Updates 1 GiB in both directions from a thread that is bound to one core, as an MPI rank often is.
static double update_bound(char *p) {
  cpu_set_t core = {0};
  CPU_SET(sched_getcpu(), &core);
  CHECK(!sched_setaffinity(0, sizeof core, &core));
  enter(memset(p, 1, GIB), GIB);
  TIMED(p[GIB - 1] = 2; PRAGMA(omp target update to(p[:GIB]));
        p[GIB - 1] = 3; PRAGMA(omp target update from(p[:GIB])); CHECK(p[GIB - 1] == 2));
  return secs / reps;
}
static double bound_1g(void) { return update_bound(malloc(GIB)); }

// The same with memory that the program has from the driver, as from `cudaMallocHost`.
static double bound_1g_pinned(void) {
  void *p;
  CHECK(!cuMemHostAlloc(&p, GIB, 0));
  return update_bound(p);
}

// The processor time that the host spends on a kernel of about half a second.
static double long_kernel_cpu(void) {
  clock_t before = clock();
#pragma omp target
  for (int i = 0; i < 500; i++) nap(1000);
  return (double)(clock() - before) / CLOCKS_PER_SEC;
}

static const Workload workloads[] = {
  WORKLOAD(memory_2m), WORKLOAD(bound_1g), WORKLOAD(bound_1g_pinned), WORKLOAD(long_kernel_cpu), {0},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
