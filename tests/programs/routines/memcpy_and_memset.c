// Copies between every pair of devices and the host, with offsets, and fills on each of them.
#include <string.h>

#include "check.h"

enum { N = 5000 };
static unsigned char pattern[N], seen[N];

static void read_back(const void *block, int device) {
  CHECK(!omp_target_memcpy(seen, block, N, 0, 0, omp_get_initial_device(), device));
}

static void copy(int from, int to) {
  void *source = omp_target_alloc(N, from), *target = omp_target_alloc(N, to);
  CHECK(source && target && omp_target_memset(target, 0x1ff, N, to) == target);
  CHECK(!omp_target_memcpy(source, pattern, N, 0, 0, from, omp_get_initial_device()));
  CHECK(!omp_target_memcpy(target, source, N - 20, 7, 11, to, from));
  CHECK(!omp_target_memcpy(target, source, 0, 0, 0, to, from));
  read_back(target, to);
  CHECK(seen[6] == 0xff && !memcmp(seen + 7, pattern + 11, N - 20) && seen[N - 13] == 0xff);
  omp_target_free(source, from);
  omp_target_free(target, to);
}

static void fill(int device) {
  char *block = omp_target_alloc(N, device);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout: seen)
  CHECK(omp_target_memset_async(block, 1, N, device, 1, &order) == block);
  CHECK(omp_target_memset_async(block + 3, 2, 5, device, 1, &order) == block + 3);
#pragma omp taskwait
#pragma omp depobj(order) destroy
  CHECK(omp_target_memset(block, 3, 0, device) == block);
  read_back(block, device);
  for (int i = 0; i < N; i++) CHECK(seen[i] == (i >= 3 && i < 8 ? 2 : 1));
  omp_target_free(block, device);
}

int main(void) {
  int host = omp_get_initial_device();
  for (int i = 0; i < N; i++) pattern[i] = i % 251;
  for (int from = 0; from <= host; from++) {
    for (int to = 0; to <= host; to++) copy(from, to);
    fill(from);
    CHECK(!omp_target_alloc(0, from));
    omp_target_free(NULL, from);
  }
}
