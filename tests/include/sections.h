// Compares a strided update, in both directions, with the loops that its section stands for.
#pragma once

#include <string.h>

#include "check.h"

static unsigned char want[2048], got[2048];

// The host's bytes become 2 and the device's 1; `want` becomes what the receiver starts with.
static void reset(void *array, size_t size, int to_device) {
  CHECK(omp_target_memset(mapped(array), 1, size, omp_get_default_device()));
  memset(array, 2, size);
  memset(want, to_device ? 1 : 2, size);
}

static int as_wanted(void *array, size_t size, int to_device) {
  if (to_device) peek_bytes(got, array, size);
  return !memcmp(to_device ? got : array, want, size);
}

#define FOR(i, lo, count, step) for (int i = lo; i < lo + count * step; i += step)
#define ONE_WAY(motion, to_device, array, section, loops, element)                                 \
  reset(array, sizeof array, to_device);                                                           \
  loops memset(want + ((char *)&element - (char *)array), to_device ? 2 : 1, sizeof element);      \
  PRAGMA(omp target update motion(section))                                                        \
  CHECK(as_wanted(array, sizeof array, to_device))
#define BOTH_WAYS(...) ONE_WAY(to, 1, __VA_ARGS__); ONE_WAY(from, 0, __VA_ARGS__)
#define MATRIX(m, r0, rows, rs, c0, columns, cs)                                                   \
  BOTH_WAYS(m, m[r0:rows:rs][c0:columns:cs], FOR(r, r0, rows, rs) FOR(c, c0, columns, cs), m[r][c])
