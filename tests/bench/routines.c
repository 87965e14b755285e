// Each device routine.
#include <dlfcn.h>

#include "workload.h"

#define DEVICE 0
#define HOST omp_get_initial_device()

void *llvm_omp_target_alloc_host(size_t, int), llvm_omp_target_free_host(void *, int);
void *llvm_omp_target_alloc_shared(size_t, int), llvm_omp_target_free_shared(void *, int);
void *llvm_omp_target_lock_mem(void *, size_t, int), llvm_omp_target_unlock_mem(void *, int);

// Defines a workload of one condition, with `a` present, `block` allocated and `other` neither.
#define CALLS(name, ...) \
  static double name(void) { \
    static char a[4096], other[4096]; \
    int host = HOST; \
    char *block = omp_target_alloc(4096, DEVICE); \
    const char *uid = omp_get_uid_from_device(DEVICE); \
    void *p = other; \
    enter(a, sizeof a); \
    TIMED(CHECK(__VA_ARGS__)); \
    CHECK(p && host && block && uid); \
    return secs / reps; \
  }
CALLS(get_num_devices, omp_get_num_devices() == host)
// Unless the runtime is preloaded, libomp answers these three, and looks it up in each call.
CALLS(get_num_devices_floor, dlsym(RTLD_DEFAULT, "__tgt_get_num_devices"))
#define get_initial_device_floor get_num_devices_floor
#define get_device_num_floor get_num_devices_floor
CALLS(get_initial_device, omp_get_initial_device() == host)
CALLS(get_device_num, omp_get_device_num() == host)
CALLS(get_uid_from_device, omp_get_uid_from_device(DEVICE))
CALLS(get_device_from_uid, omp_get_device_from_uid(uid) >= 0)
CALLS(is_present, omp_target_is_present(a + 9, DEVICE))
CALLS(is_absent, !omp_target_is_present(other, DEVICE))
CALLS(is_accessible, omp_target_is_accessible(other, 64, DEVICE) >= 0)
CALLS(get_mapped_ptr, omp_get_mapped_ptr(a + 9, DEVICE))
CALLS(associate_ptr, !omp_target_associate_ptr(other, block, 4096, 0, DEVICE) && !omp_target_disassociate_ptr(other, DEVICE))
CALLS(alloc_24, (p = omp_target_alloc(24, DEVICE)) && (omp_target_free(p, DEVICE), 1))
CALLS(alloc_700k, (p = omp_target_alloc(700000, DEVICE)) && (omp_target_free(p, DEVICE), 1))
CALLS(alloc_90m, (p = omp_target_alloc(90000000, DEVICE)) && (omp_target_free(p, DEVICE), 1))
CALLS(alloc_on_host, (p = omp_target_alloc(200, host)) && (omp_target_free(p, host), 1))
CALLS(alloc_on_host_floor, (p = opaque(malloc(200))) && (free(p), 1))
CALLS(alloc_pinned, (p = llvm_omp_target_alloc_host(200, DEVICE)) && (llvm_omp_target_free_host(p, DEVICE), 1))
CALLS(alloc_shared, (p = llvm_omp_target_alloc_shared(200, DEVICE)) && (llvm_omp_target_free_shared(p, DEVICE), 1))
CALLS(allocator, (p = omp_alloc(200, llvm_omp_target_device_mem_alloc)) && (omp_free(p, llvm_omp_target_device_mem_alloc), 1))
CALLS(lock_mem, llvm_omp_target_lock_mem(other, 4096, DEVICE) && (llvm_omp_target_unlock_mem(other, DEVICE), 1))
CALLS(memcpy_on_device, !omp_target_memcpy(block, block, 200, 1000, 0, DEVICE, DEVICE))
CALLS(memcpy_on_host, !omp_target_memcpy(other, a, 200, 0, 0, host, host))
CALLS(memset_200, omp_target_memset(block, 7, 200, DEVICE))

// Blocks of mixed sizes, freed and allocated at random among 50,000.
static double alloc_among_50k(void) {
  enum { N = 50000 };
  static void *blocks[N];
  unsigned s = 1;
  for (int i = 0; i < N; i++) blocks[i] = omp_target_alloc(8 + next_random(&s) % 3000, DEVICE);
  TIMED(
    void **p = blocks + next_random(&s) % N;
    omp_target_free(*p, DEVICE);
    CHECK(*p = omp_target_alloc(8 + next_random(&s) % 3000, DEVICE)));
  return secs / reps;
}

static double alloc_threads(void) {
  double rate = 0;
#pragma omp parallel reduction(+: rate)
  {
    TIMED(void *p = omp_target_alloc(500, DEVICE); CHECK(p); omp_target_free(p, DEVICE));
    rate += reps / secs;
  }
  return 1 / rate;
}

// `size` bytes from one device to another, and back.
static double there_and_back(size_t size, int here, int there) {
  char *a = omp_target_alloc(size, here), *b = omp_target_alloc(size, there), last = 0;
  omp_target_memcpy(a, filled(size), size, 0, 0, here, HOST);
  omp_target_memset(b, 0, size, there);
  TIMED(omp_target_memcpy(b, a, size, 0, 0, there, here); omp_target_memcpy(a, b, size, 0, 0, here, there));
  omp_target_memcpy(&last, b, 1, 0, size - 1, HOST, there);
  CHECK(last == 1);
  return secs / reps;
}
#define MEMCPY(name, size, here) \
  static double name(void) { return there_and_back(size, here, DEVICE); } \
  static double name##_floor(void) { return round_trip(size); }
MEMCPY(memcpy_64, 64, HOST)
MEMCPY(memcpy_3m, 3000000, HOST)
MEMCPY(memcpy_60m, 60000000, HOST)
MEMCPY(memcpy_across_200, 200, 1)
MEMCPY(memcpy_across_3m, 3000000, 1)

static double memset_20m(void) {
  char *block = omp_target_alloc(20000000, DEVICE);
  TIMED(CHECK(omp_target_memset(block, 7, 20000000, DEVICE)));
  return secs / reps;
}
static double memset_20m_floor(void) {
  char *block = filled(20000000);
  TIMED(memset(opaque(block), 7, 20000000));
  return secs / reps;
}

// A 64 x 16 tile of a matrix.
static double matrix[128][128] = {[40][20] = 5};
static const size_t shape[2] = {128, 128}, tile[2] = {64, 16}, at[2] = {8, 8};
#define RECT(name, call, ...) \
  static double name(void) { \
    enter((char *)matrix, sizeof matrix); \
    int host = HOST; \
    void *copy = mapped(matrix); \
    TIMED(call(copy, matrix, sizeof **matrix, 2, tile, at, at, shape, shape, DEVICE, host __VA_ARGS__); \
          PRAGMA(omp taskwait)); \
    CHECK(PEEK(matrix[40][20]) == 5); \
    return secs / reps; \
  }
RECT(memcpy_rect, omp_target_memcpy_rect)
RECT(memcpy_rect_async, omp_target_memcpy_rect_async, , 0, NULL)

// A copy or a fill of `size` bytes as a task with `count` dependences, and a wait for it.
static double deferred(int fill, size_t size, int count) {
  char *from = filled(size), *to = omp_target_alloc(size, DEVICE), last = 0;
  int host = HOST;
  omp_depend_t order;
#pragma omp depobj(order) depend(inout: from[0])
  TIMED(
    if (fill) omp_target_memset_async(to, 1, size, DEVICE, count, &order);
    else omp_target_memcpy_async(to, from, size, 0, 0, DEVICE, host, count, &order);
    PRAGMA(omp taskwait));
  omp_target_memcpy(&last, to, 1, 0, size - 1, host, DEVICE);
  CHECK(last == 1);
  return secs / reps;
}
static double memcpy_async(void) { return deferred(0, 500, 0); }
static double memcpy_async_depend(void) { return deferred(0, 500, 1); }
static double memcpy_async_depend_floor(void) {
  char x = 0;
  int host = HOST;
  TIMED(PRAGMA(omp target nowait device(host) depend(inout: x) map(x)) x++; PRAGMA(omp taskwait));
  return secs / reps;
}
static double memset_async(void) { return deferred(1, 500, 0); }

static const Workload workloads[] = {
  BOUND(get_num_devices, "libomp's dlsym"), BOUND(get_initial_device, "libomp's dlsym"),
  BOUND(get_device_num, "libomp's dlsym"),
  WORKLOAD(get_uid_from_device), WORKLOAD(get_device_from_uid), WORKLOAD(is_present), WORKLOAD(is_absent),
  WORKLOAD(is_accessible), WORKLOAD(get_mapped_ptr), WORKLOAD(associate_ptr), WORKLOAD(alloc_24),
  WORKLOAD(alloc_700k), WORKLOAD(alloc_90m), WORKLOAD(alloc_among_50k), WORKLOAD(alloc_threads),
  BOUND(alloc_on_host, "malloc"), WORKLOAD(alloc_pinned), WORKLOAD(alloc_shared),
  WORKLOAD(allocator),
  WORKLOAD(lock_mem), BOUND(memcpy_64, "memcpy"), BOUND(memcpy_3m, "memcpy"), BOUND(memcpy_60m, "memcpy"),
  BOUND(memcpy_across_200, "memcpy"), BOUND(memcpy_across_3m, "memcpy"), WORKLOAD(memcpy_on_device),
  WORKLOAD(memcpy_on_host), WORKLOAD(memcpy_rect), WORKLOAD(memset_200), BOUND(memset_20m, "memset"),
  WORKLOAD(memcpy_async), BOUND(memcpy_async_depend, "libomp's tasks"),
  WORKLOAD(memcpy_rect_async), WORKLOAD(memset_async), {0},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
