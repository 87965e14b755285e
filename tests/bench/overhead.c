// The workloads that goals.tsv sets goals for.
#include "workload.h"

// The runner times this one from outside.
static double startup(void) { return 0; }

static void empty(void) {
#pragma omp target
  {}
}
static double launch_empty(void) { TIMED(empty()); return secs / reps; }

static void add8(long *a, long *b, long *c, long *d, long *e, long *f, long *g, long *h, int n) {
#pragma omp target map(tofrom: a[:n], b[:n], c[:n], d[:n], e[:n], f[:n], g[:n], h[:n])
  { a[0]++; b[0]++; c[0]++; d[0]++; e[0]++; f[0]++; g[0]++; h[0]++; }
}
#define ADD8(v) add8(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], 32)

// Eight 256-byte arrays copied in and out around each launch.
static double launch_copy8(void) {
  long v[8][32] = {{0}};
  TIMED(ADD8(v));
  CHECK(v[0][0] == reps && v[7][0] == reps);
  return secs / reps;
}

// The same launch on arrays that are already on the device.
static double launch_present8(void) {
  long v[8][32] = {{0}};
  for (int i = 0; i < 8; i++) {
#pragma omp target enter data map(to: v[i][:32])
  }
  TIMED(ADD8(v));
  CHECK(v[0][0] == 0);
  for (int i = 0; i < 8; i++) {
#pragma omp target exit data map(from: v[i][:32])
    CHECK(v[i][0] == reps);
  }
  return secs / reps;
}

static double dot(const double *x, const double *y, int n) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum)
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}
// A parallel loop with a reduction on present arrays. On the host, libomp's forks are much of this.
static double launch_reduce(void) {
  static double x[512], y[512];
  for (int i = 0; i < 512; i++) x[i] = 1, y[i] = 2;
#pragma omp target enter data map(to: x, y)
  TIMED(CHECK(dot(x, y, 512) == 1024));
  return secs / reps;
}

static double launch_reduce_floor(void) {
  double *x = opaque(calloc(512, sizeof *x)), sum = 0;
  TIMED(PRAGMA(omp parallel for reduction(+: sum)) for (int i = 0; i < 512; i++) sum += x[i] * x[i]);
  CHECK(sum == 0);
  return secs / reps;
}

static void read_shared(const long *table, long *own) {
#pragma omp target map(to: table[:32]) map(tofrom: own[:1])
  own[0] += table[1];
}
// One launcher per core, all on one present table.
static double launch_threads(void) {
  long table[32] = {0, 1};
  double rate = 0;
#pragma omp target data map(to: table)
#pragma omp parallel reduction(+: rate)
  {
    long own[32] = {0};
    TIMED(read_shared(table, own));
    CHECK(own[0] == reps);
    rate += reps / secs;
  }
  return 1 / rate;
}

struct vec { long n; double *v; };
static void touch_members(struct vec *x, struct vec *y) {
#pragma omp target map(to: x[:1], x->v[:16]) map(tofrom: y[:1], y->v[:16])
  y->v[3] += x->v[3];
}
// Structs whose pointer members are attached and detached around each launch.
static double launch_attach(void) {
  double a[16] = {0, 0, 0, 1}, b[16] = {0};
  struct vec x = {16, a}, y = {16, b};
  TIMED(touch_members(&x, &y));
  CHECK(b[3] == reps && y.v == b);
  return secs / reps;
}

static double enter_exit(void) {
  static char p[4096];
  TIMED(enter(p, sizeof p); leave(p, sizeof p));
  CHECK(!omp_target_is_present(p, omp_get_default_device()));
  return secs / reps;
}

enum { LIVE = 200000, SLOT = 128 };
static char *many_mappings(void) {
  char *base = calloc(LIVE, SLOT);
  for (long i = 0; i < LIVE; i++) enter(base + i * 7919 % LIVE * SLOT, SLOT / 2);
  return base;
}
// Interior addresses looked up at random among 200,000 live mappings.
static double lookup_200k(void) {
  char *base = many_mappings();
  int device = omp_get_default_device();
  unsigned s = 1;
  long hits = 0;
  TIMED(hits += omp_target_is_present(base + next_random(&s) % LIVE * SLOT + 9, device));
  CHECK(hits == reps);
  return secs / reps;
}
// Mappings removed and made again at random among 200,000.
static double churn_200k(void) {
  char *base = many_mappings();
  unsigned s = 1;
  TIMED(char *p = base + next_random(&s) % LIVE * SLOT; leave(p, SLOT / 2); enter(p, SLOT / 2));
  CHECK(omp_target_is_present(base + SLOT, omp_get_default_device()));
  return secs / reps;
}

#ifdef __clang__ // GCC 12 has neither strided updates nor mappers.
static double grid[1024][24];
static void send_column(void) {
#pragma omp target update to(grid[0:1024][5:1])
}
// One column of a matrix, per element.
static double update_strided(void) {
  double seen = 0;
#pragma omp target enter data map(to: grid)
  grid[1000][5] = 1; grid[1000][6] = 2;
  TIMED(send_column());
#pragma omp target map(from: seen)
  seen = grid[1000][5] + grid[1000][6];
  CHECK(seen == 1);
  return secs / reps / 1024;
}

struct cell { long n; long *v; };
#ifdef NULL_DRIVER
// What comes back from that driver in `n` is no length.
#pragma omp declare mapper(struct cell c) map(c, c.v[:8])
#else
#pragma omp declare mapper(struct cell c) map(c, c.v[:c.n])
#endif
static void bump_last(struct cell *cells, int n) {
#pragma omp target map(tofrom: cells[:n])
  cells[n - 1].v[0]++;
}
// A deep copy of 10,000 structs through a mapper, per struct.
static double mapper_10k(void) {
  enum { N = 10000 };
  struct cell *cells = malloc(N * sizeof *cells);
  for (int i = 0; i < N; i++) cells[i] = (struct cell){8, calloc(8, sizeof(long))};
  TIMED(bump_last(cells, N));
  CHECK(cells[N - 1].v[0] == reps);
  return secs / reps / N;
}
#endif

static double alloc_free(void) {
  int device = omp_get_default_device();
  unsigned s = 1;
  TIMED(void *p = omp_target_alloc(64 + next_random(&s) % 65536, device); CHECK(p); omp_target_free(p, device));
  return secs / reps;
}

static void bump_ends(char *p, long n) {
#pragma omp target map(tofrom: p[:n])
  { p[0]++; p[n - 1]++; }
}
// A 128 MiB array copied in and out around each launch.
static double copy_128m(void) {
  long n = 128 << 20;
  char *p = memset(malloc(n), 1, n);
  bump_ends(p, n);
  TIMED(bump_ends(p, n));
  CHECK(p[n - 1] == (char)(reps + 2) && p[n / 2] == 1);
  return secs / reps;
}
static double copy_128m_floor(void) { return round_trip(128 << 20); }

static void chain(long *x, int device) {
  for (int i = 0; i < 100; i++) {
#pragma omp target nowait depend(inout: x[0]) map(tofrom: x[:1]) device(device)
    x[0]++;
  }
#pragma omp taskwait
}
// Dependent nowait launches, per launch. The host runtime's tasking is most of this.
static double chains(int device) {
  long x[1] = {0};
  TIMED(chain(x, device));
  CHECK(x[0] == 100 * reps);
  return secs / reps / 100;
}
static double nowait_chain(void) { return chains(omp_get_default_device()); }
static double nowait_chain_floor(void) { return chains(omp_get_initial_device()); }

static const Workload workloads[] = {
  WORKLOAD(startup),
  WORKLOAD(launch_empty), WORKLOAD(launch_present8), WORKLOAD(launch_copy8), WORKLOAD(launch_attach),
  BOUND(launch_reduce, "libomp's fork"), WORKLOAD(launch_threads), WORKLOAD(enter_exit), WORKLOAD(lookup_200k),
  WORKLOAD(churn_200k),
#ifdef __clang__
  WORKLOAD(update_strided), WORKLOAD(mapper_10k),
#endif
  WORKLOAD(alloc_free), BOUND(copy_128m, "memcpy"), BOUND(nowait_chain, "libomp's tasks"), {0},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
