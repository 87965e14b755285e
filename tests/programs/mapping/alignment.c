// A device copy is aligned as its object is, however it came to be mapped.
#include <stdint.h>

#include "check.h"

enum { ALIGN = 512, ROUNDS = 8 };
typedef struct { _Alignas(ALIGN) char first; int rest[200]; } Wide;
typedef struct { int n; Wide *wide; } Owner;
#pragma omp declare mapper(Owner o) map(o, o.wide[0:o.n])
Wide global, linked;
#pragma omp declare target to(global) link(linked)

static int aligned_alike(const void *host, uintptr_t alignment) {
  return mapped(host) && ((uintptr_t)mapped(host) - (uintptr_t)host) % alignment == 0;
}

// Keeps an allocator from handing out the same lucky address each round.
static void disturb(int round) { CHECK(omp_target_alloc(24 + 40 * round, omp_get_default_device())); }

int main(void) {
  static Wide wide[3];
  CHECK(aligned_alike(&global, ALIGN));
  for (int round = 0; round < ROUNDS; round++, disturb(round)) {
    Owner owner = {2, wide + 1};
    Wide *one = wide + round % 3;
#pragma omp target data map(to: owner)
    CHECK(aligned_alike(wide + 1, ALIGN));
#pragma omp target data map(to: linked)
    CHECK(aligned_alike(&linked, ALIGN));
    // The start of the struct is not mapped, yet a kernel computes from it.
#pragma omp target data map(to: one->rest[3 + round:30])
    CHECK(aligned_alike(&one->rest[20], ALIGN));

    float *vector = aligned_alloc(64, 64 * sizeof *vector);
#pragma omp target data map(alloc: vector[1 + round:40])
    CHECK(aligned_alike(vector + 16, 64));
    free(vector);

    char *page = aligned_alloc(1 << 16, 1 << 16);
#pragma omp target data map(alloc: page[0:1 << 16])
    CHECK(aligned_alike(page, 1 << 16));
    free(page);
  }
}
