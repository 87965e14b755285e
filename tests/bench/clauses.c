// Each directive and clause that reaches the runtime, beyond those of overhead.c and further.c.
#include <pthread.h>

#include "workload.h"

// A region whose device is the host.
static double on_host(void) {
  long x[1] = {0};
  int host = omp_get_initial_device();
  TIMED(PRAGMA(omp target device(host) map(tofrom: x)) x[0]++);
  CHECK(x[0] == reps);
  return secs / reps;
}

// Defines a workload of one region, which adds 1 to `a[0]` of a present array.
#define ON_PRESENT(name, ...) \
  static double name(void) { \
    long a[48] = {0}, b[48] = {1}, *d; \
    PRAGMA(omp target enter data map(to: a, b)) \
    d = mapped(b); \
    TIMED(PRAGMA(omp target __VA_ARGS__) a[0] += d != 0); \
    CHECK(PEEK(a[0]) == reps); \
    return secs / reps; \
  }
ON_PRESENT(map_always, map(always, tofrom: a) map(always, to: b))
ON_PRESENT(map_present, map(present, alloc: a, b))
ON_PRESENT(map_close, map(close, tofrom: a, b))
ON_PRESENT(map_hold, map(ompx_hold, tofrom: a, b))
ON_PRESENT(is_device_ptr, is_device_ptr(d))
ON_PRESENT(thread_limit, thread_limit(2))
ON_PRESENT(depend, depend(inout: a[0]))
ON_PRESENT(uses_allocators, uses_allocators(omp_default_mem_alloc))

static double defaultmap(void) {
  long x = 0, y = 1, z = 0;
  TIMED(PRAGMA(omp target defaultmap(tofrom: scalar)) x += y + z);
  CHECK(x == reps);
  return secs / reps;
}

static double use_device_addr(void) {
  long a[48] = {0};
#pragma omp target enter data map(to: a)
  TIMED(PRAGMA(omp target data use_device_addr(a)) PRAGMA(omp target has_device_addr(a)) a[0]++);
  CHECK(PEEK(a[0]) == reps);
  return secs / reps;
}

static long linked[48];
#pragma omp declare target link(linked)
static double declare_link(void) {
  TIMED(PRAGMA(omp target map(tofrom: linked)) linked[0]++);
  CHECK(linked[0] == reps);
  return secs / reps;
}

static double update_small(void) {
  long a[6] = {0};
#pragma omp target enter data map(to: a)
  TIMED(a[0]++; PRAGMA(omp target update to(a)));
  CHECK(PEEK(a[0]) == reps);
  return secs / reps;
}

static double update_absent(void) {
  long a[6] = {7};
  TIMED(PRAGMA(omp target update from(a)));
  CHECK(a[0] == 7);
  return secs / reps;
}

// Five small arrays in, and out again with `from` and `delete`.
static double enter_exit_5(void) {
  long a[9] = {1}, b[30], c[100], d[7], e[64];
  TIMED(
    PRAGMA(omp target enter data map(to: a, b, c) map(alloc: d, e))
    PRAGMA(omp target exit data map(from: a, b) map(delete: c, d, e)));
  CHECK(a[0] == 1 && !present(e));
  return secs / reps;
}

// A data region around data that is present, as in a library routine.
static double data_nested(void) {
  long *a = calloc(5000, 8), *b = calloc(5000, 8), *c = calloc(5000, 8);
#pragma omp target enter data map(to: a[:5000], b[:5000], c[:5000])
  TIMED(PRAGMA(omp target data map(to: a[:5000], b[:5000]) map(from: c[:5000])) c[0]++);
  CHECK(c[0] == reps);
  return secs / reps;
}

// A scratch array of 40 MB for each launch, of which the kernel touches one word.
static double alloc_40m(void) {
  long *scratch = malloc(40000000), x = 0;
  TIMED(PRAGMA(omp target map(alloc: scratch[:5000000]) map(tofrom: x)) scratch[77] = ++x);
  CHECK(x == reps);
  return secs / reps;
}

static double copy(long size) {
  char *p = filled(size);
  TIMED(PRAGMA(omp target map(tofrom: p[:size])) p[size / 2]++);
  CHECK(p[size / 2] == (char)(reps + 1));
  return secs / reps;
}
#define COPY(name, size) \
  static double name(void) { return copy(size); } \
  static double name##_floor(void) { return round_trip(size); }
COPY(copy_3k, 3000)
COPY(copy_50k, 50000)
COPY(copy_1m, 1000000)
COPY(copy_6m, 6000000)
COPY(copy_30m, 30000000)

#define EIGHT(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7)
#define FORTY(m) EIGHT(m, 1) EIGHT(m, 2) EIGHT(m, 3) EIGHT(m, 4) EIGHT(m, 5)
#define DECLARE(n) long *array##n = calloc(n, n * 8); PRAGMA(omp target enter data map(to: array##n[:n * n]))
#define BUMP(n) array##n[0]++;
static double pointers_40(void) {
  FORTY(DECLARE)
  TIMED(PRAGMA(omp target) { FORTY(BUMP) });
  CHECK(PEEK(array57[0]) == reps);
  return secs / reps;
}

// A matrix as 300 pointers to rows, which are mapped and attached one by one; per row.
static double rows_300(void) {
  enum { N = 300 };
  long **m = malloc(N * sizeof *m);
  for (int i = 0; i < N; i++) m[i] = calloc(20, sizeof **m);
  TIMED(
    PRAGMA(omp target enter data map(to: m[:N]))
    for (int i = 0; i < N; i++) { PRAGMA(omp target enter data map(to: m[i][:20])) }
    PRAGMA(omp target) m[N - 1][0]++;
    for (int i = 0; i < N; i++) { PRAGMA(omp target exit data map(from: m[i][:20])) }
    PRAGMA(omp target exit data map(release: m[:N])));
  CHECK(m[N - 1][0] == reps);
  return secs / reps / N;
}

struct vec { long n, *v; };
struct pair { struct vec x, y; };
#pragma omp declare mapper(struct vec a) map(a, a.v[:a.n])
#pragma omp declare mapper(struct pair p) map(p.x, p.y)
static struct pair new_pair(void) { return (struct pair){{12, calloc(12, 8)}, {12, calloc(12, 8)}}; }

static double mapper_nested(void) {
  struct pair p = new_pair();
  TIMED(PRAGMA(omp target map(tofrom: p)) p.y.v[0]++);
  CHECK(p.y.v[0] == reps);
  return secs / reps;
}

static double mapper_present(void) {
  struct pair p = new_pair();
#pragma omp target enter data map(to: p)
  TIMED(PRAGMA(omp target map(tofrom: p)) p.y.v[0]++);
  CHECK(PEEK(p.y.v[0]) == reps);
  return secs / reps;
}

static double mapper_update(void) {
  struct pair p = new_pair();
#pragma omp target enter data map(to: p)
  TIMED(p.y.v[0]++; PRAGMA(omp target update to(p)));
  CHECK(PEEK(p.y.v[0]) == reps);
  return secs / reps;
}

// Defines a workload of one loop over 256 present elements, and as its floor the same on the host.
#define LOOP(name, device, host) \
  static double name(void) { \
    static int a[256]; \
    PRAGMA(omp target enter data map(to: a)) \
    TIMED(PRAGMA(omp target device) for (int i = 0; i < 256; i++) a[i]++); \
    CHECK(PEEK(a[255]) == reps); \
    return secs / reps; \
  } \
  static double name##_floor(void) { \
    int *a = (int *)filled(256 * sizeof *a); \
    TIMED(PRAGMA(omp host) for (int i = 0; i < 256; i++) a[i]++; opaque(a)); \
    return secs / reps; \
  }
LOOP(simd, simd, simd)
LOOP(teams_distribute, teams distribute, simd)
LOOP(teams_8, teams distribute num_teams(8), parallel for)
LOOP(teams_200, teams distribute parallel for num_teams(200) thread_limit(128), parallel for)
LOOP(parallel_for, parallel for, parallel for)
LOOP(teams_parallel_for, teams distribute parallel for, parallel for)
LOOP(teams_loop, teams loop, parallel for)

// Fifty independent regions and a wait; per region.
static double nowait_fan(void) {
  static long a[50][8];
  TIMED(
    for (int i = 0; i < 50; i++) { long *p = a[i]; PRAGMA(omp target nowait map(tofrom: p[:8])) p[0]++; }
    PRAGMA(omp taskwait));
  CHECK(a[49][0] == reps);
  return secs / reps / 50;
}
// A region for the host makes the same task, and no more.
static double nowait_fan_floor(void) {
  static long a[50][8];
  int host = omp_get_initial_device();
  TIMED(
    for (int i = 0; i < 50; i++) { long *p = a[i]; PRAGMA(omp target nowait device(host) map(tofrom: p[:8])) p[0]++; }
    PRAGMA(omp taskwait));
  return secs / reps / 50;
}

// `enter data`, `update` and `exit data`, chained by dependences.
static double chained_data(int device) {
  static long a[32] = {5};
  TIMED(
    PRAGMA(omp target enter data map(to: a) nowait depend(out: a[0]) device(device))
    PRAGMA(omp target update to(a) nowait depend(inout: a[0]) device(device))
    PRAGMA(omp target exit data map(from: a) nowait depend(inout: a[0]) device(device))
    PRAGMA(omp taskwait));
  CHECK(a[0] == 5 && !present(a));
  return secs / reps;
}
static double nowait_data(void) { return chained_data(omp_get_default_device()); }
static double nowait_data_floor(void) { return chained_data(omp_get_initial_device()); }

static double interop(void) {
  omp_interop_t object = omp_interop_none;
  TIMED(PRAGMA(omp interop init(target: object)) PRAGMA(omp interop destroy(object)));
  CHECK(object == omp_interop_none);
  return secs / reps;
}

// Each of `threads` threads launches on its own present array.
static double in_threads(int threads, int devices) {
  long total = 0;
  double start = now();
#pragma omp parallel num_threads(threads) reduction(+: total)
  {
    long *own = calloc(64, sizeof *own), sum = 0;
    int device = omp_get_thread_num() % devices;
#pragma omp target enter data map(to: own[:64]) device(device)
    TIMED(PRAGMA(omp target map(tofrom: sum) device(device)) sum = ++own[0]);
    CHECK(sum == reps);
    total += reps;
  }
  return (now() - start) / total;
}
static double threads_16(void) { return in_threads(16, 1); }
static double threads_devices(void) { return in_threads(4, omp_get_num_devices()); }

static void *launch_once(void *x) {
  long *p = x;
#pragma omp target map(tofrom: p[:1])
  p[0]++;
  return 0;
}
static void *register_thread(void *x) { return *(long *)x += omp_get_default_device() >= 0, NULL; }
static double short_threads(void *(*work)(void *)) {
  long x = 0;
  pthread_t thread;
  TIMED(CHECK(!pthread_create(&thread, 0, work, &x) && !pthread_join(thread, 0)));
  CHECK(x == reps);
  return secs / reps;
}
// A new thread for each launch.
static double new_thread(void) { return short_threads(launch_once); }
static double new_thread_floor(void) { return short_threads(register_thread); }

static const Workload workloads[] = {
  WORKLOAD(on_host), WORKLOAD(map_always), WORKLOAD(map_present), WORKLOAD(map_close), WORKLOAD(map_hold),
  WORKLOAD(is_device_ptr), WORKLOAD(thread_limit), WORKLOAD(depend), WORKLOAD(uses_allocators),
  WORKLOAD(defaultmap), WORKLOAD(use_device_addr), WORKLOAD(declare_link), WORKLOAD(update_small),
  WORKLOAD(update_absent), WORKLOAD(enter_exit_5), WORKLOAD(data_nested), WORKLOAD(alloc_40m),
  BOUND(copy_3k, "memcpy"), BOUND(copy_50k, "memcpy"), BOUND(copy_1m, "memcpy"), BOUND(copy_6m, "memcpy"),
  BOUND(copy_30m, "memcpy"), WORKLOAD(pointers_40), WORKLOAD(rows_300), WORKLOAD(mapper_nested),
  WORKLOAD(mapper_present), WORKLOAD(mapper_update), BOUND(simd, "the kernel"),
  BOUND(teams_distribute, "the kernel"), BOUND(teams_8, "libomp's fork"), BOUND(teams_200, "libomp's fork"),
  BOUND(parallel_for, "libomp's fork"),
  BOUND(teams_parallel_for, "libomp's fork"), BOUND(teams_loop, "libomp's fork"),
  BOUND(nowait_fan, "libomp's tasks"), BOUND(nowait_data, "libomp's tasks"), WORKLOAD(interop),
  WORKLOAD(threads_16), WORKLOAD(threads_devices), BOUND(new_thread, "thread start"), {0},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
