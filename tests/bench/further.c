// Patterns that programs are made of.
#include "workload.h"

// A data region around two launches, as a solver's step has.
static double data_region(void) {
  double in[256] = {1}, work[256], out[256] = {0};
  TIMED(
    PRAGMA(omp target data map(to: in) map(alloc: work) map(tofrom: out)) {
      PRAGMA(omp target) work[0] = in[0];
      PRAGMA(omp target) out[0] += work[0];
    });
  CHECK(out[0] == reps);
  return secs / reps;
}

// Two halo rows of a present grid, out and back.
static double update_halo(void) {
  static double grid[512][512];
  double *top = grid[1], *bottom = grid[510];
#pragma omp target enter data map(to: grid)
  TIMED(
    grid[1][0]++;
    PRAGMA(omp target update to(top[:512], bottom[:512]))
    PRAGMA(omp target update from(top[:512], bottom[:512])));
  CHECK(PEEK(grid[1][0]) == reps);
  return secs / reps;
}
static double update_halo_floor(void) { return 2 * round_trip(4096); }

// A 16 x 16 x 16 block of a 64 x 64 x 64 array.
static double update_block(void) {
  static float cube[64][64][64];
#pragma omp target enter data map(to: cube)
  cube[20][20][0] = 1;
  TIMED(PRAGMA(omp target update to(cube[8:16][8:16][0:16])));
  CHECK(PEEK(cube[20][20][0]) == 1);
  return secs / reps;
}

// Two structs of parameters, of 64 and 2,048 bytes.
static double firstprivate(void) {
  struct { long v[8]; } small = {{1}};
  struct { long v[256]; } large = {{2}};
  long sum[1] = {0};
#pragma omp target enter data map(to: sum)
  TIMED(PRAGMA(omp target firstprivate(small, large)) sum[0] += small.v[0] + large.v[0]);
  CHECK(PEEK(sum[0]) == 3 * reps);
  return secs / reps;
}

#define EIGHT(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7)
#define DECLARE(n) long scalar##n = omp_get_max_threads() > 0;
#define ADD(n) +scalar##n
static double scalars_24(void) {
  EIGHT(DECLARE, 1) EIGHT(DECLARE, 2) EIGHT(DECLARE, 3)
  long sum[1] = {0};
#pragma omp target enter data map(to: sum)
  TIMED(PRAGMA(omp target) sum[0] += EIGHT(ADD, 1) EIGHT(ADD, 2) EIGHT(ADD, 3));
  CHECK(PEEK(sum[0]) == 24 * reps);
  return secs / reps;
}

// 64 different kernels in turn, per launch.
#define KERNEL(n) static void kernel##n(long *sum) { PRAGMA(omp target) *sum += n; }
#define CALL(n) kernel##n(sum);
#define SIXTY_FOUR(m) EIGHT(m, 1) EIGHT(m, 2) EIGHT(m, 3) EIGHT(m, 4) EIGHT(m, 5) EIGHT(m, 6) EIGHT(m, 7) EIGHT(m, 8)
SIXTY_FOUR(KERNEL)
static double kernels_64(void) {
  long sum[1] = {0};
#pragma omp target enter data map(to: sum)
  TIMED(SIXTY_FOUR(CALL));
  CHECK(PEEK(sum[0]) == 3104 * reps);
  return secs / reps / 64;
}

// Moving sections of three present arrays of 32 MiB.
static double present_large(void) {
  enum { N = 4 << 20 };
  long *a = malloc(N * sizeof *a), *b = malloc(N * sizeof *b), *c = malloc(N * sizeof *c), done[1] = {0};
#pragma omp target enter data map(alloc: a[:N], b[:N], c[:N]) map(to: done)
  unsigned s = 1;
  TIMED(
    long at = next_random(&s) % (N / 2);
    PRAGMA(omp target map(to: a[at:N / 2], b[at:N / 2]) map(from: c[at:N / 2]))
    a[N / 2] = b[N / 2] = c[N / 2] = done[0]++);
  CHECK(PEEK(done[0]) == reps);
  return secs / reps;
}

// Three pointers, chosen at random among 2,000 present arrays.
static double present_among_2k(void) {
  enum { N = 2000 };
  long *arrays[N], sum = 0;
  for (int i = 0; i < N; i++) {
    long *p = arrays[i] = calloc(40 + i % 300, sizeof *p);
#pragma omp target enter data map(to: p[:40 + i % 300])
  }
  unsigned s = 1;
  TIMED(
    long *x = arrays[next_random(&s) % N], *y = arrays[next_random(&s) % N], *z = arrays[next_random(&s) % N];
    PRAGMA(omp target) x[0] += 1 + y[1] + z[1]);
  for (int i = 0; i < N; i++) sum += PEEK(arrays[i][0]);
  CHECK(sum == reps);
  return secs / reps;
}

// A present struct with four attached arrays, named member by member.
static double members_present(void) {
  long a[64] = {0}, b[64] = {1}, c[64] = {1}, d[64] = {1};
  struct { long *a, *b, *c, *d; int n; } s = {a, b, c, d, 64};
#pragma omp target enter data map(to: s, s.a[:64], s.b[:64], s.c[:64], s.d[:64])
  TIMED(PRAGMA(omp target map(s.n, s.a[:s.n], s.b[:s.n], s.c[:s.n], s.d[:s.n])) s.a[0] += s.b[0] + s.c[0] + s.d[0]);
  CHECK(PEEK(a[0]) == 3 * reps);
  return secs / reps;
}

static double use_device_ptr(void) {
  long a[64], *p = a;
#pragma omp target enter data map(alloc: a)
  long *device = mapped(a);
  TIMED(PRAGMA(omp target data use_device_ptr(p)) CHECK(p == device));
  return secs / reps;
}

long counter;
#pragma omp declare target enter(counter)
static double global_update(void) {
  TIMED(
    PRAGMA(omp target) counter++;
    PRAGMA(omp target update from(counter)));
  CHECK(counter == reps);
  return secs / reps;
}

// Each device in turn.
static double all_devices(void) {
  long x = 0, devices = omp_get_num_devices();
  for (int d = 0; d < devices; d++) {
#pragma omp target device(d)
    {}
  }
  TIMED(PRAGMA(omp target map(tofrom: x) device(reps % devices)) x++);
  CHECK(x == reps);
  return secs / reps;
}

// One thread per core, each mapping and launching on arrays of its own.
static double threads_unrelated(void) {
  double rate = 0;
#pragma omp parallel reduction(+: rate)
  {
    long in[64] = {1}, out[64] = {0};
    TIMED(
      PRAGMA(omp target enter data map(to: in))
      PRAGMA(omp target map(tofrom: out)) out[0] += in[0];
      PRAGMA(omp target exit data map(release: in)));
    CHECK(out[0] == reps);
    rate += reps / secs;
  }
  return 1 / rate;
}

static const Workload workloads[] = {
  WORKLOAD(data_region), BOUND(update_halo, "memcpy"), WORKLOAD(update_block), WORKLOAD(firstprivate),
  WORKLOAD(scalars_24), WORKLOAD(kernels_64), WORKLOAD(present_large), WORKLOAD(present_among_2k),
  WORKLOAD(members_present), WORKLOAD(use_device_ptr), WORKLOAD(global_update),
  WORKLOAD(all_devices), WORKLOAD(threads_unrelated), {0},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
