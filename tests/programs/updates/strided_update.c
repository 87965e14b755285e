// Strided and multi-dimensional target update, in both directions, moves exactly the named
// elements. Assumes devices that keep their own copies. Any argument adds two valid cases that
// clang 22 describes wrongly or ambiguously to the runtime.
#include "check.h"

enum { X = 6, Y = 7, Z = 8, N = X * Y * Z };
typedef struct { int lo, count, stride; } Slice;
static int line[N], cube[X][Y][Z], failures;

static int has(Slice s, int i) {
  return i >= s.lo && (i - s.lo) % s.stride == 0 && (i - s.lo) / s.stride < s.count;
}
// Sets the device copy to 1 everywhere and the host copy to 2.
static void reset(int *p) {
#pragma omp target map(present, alloc: p[0:N])
  for (int i = 0; i < N; i++) p[i] = 1;
  for (int i = 0; i < N; i++) p[i] = 2;
}
// With to_device, the slice must hold 2 in the device copy; otherwise 1 in the host copy.
static void expect(const char *name, int *p, int to_device, Slice x, Slice y, Slice z) {
  if (to_device) {
#pragma omp target update from(p[0:N])
  }
  int wrong = 0;
  for (int i = 0; i < N; i++) {
    int moved = p == line ? has(z, i) : has(x, i / (Y * Z)) && has(y, i / Z % Y) && has(z, i % Z);
    wrong += p[i] != (moved == to_device ? 2 : 1);
  }
  if (wrong) fprintf(stderr, "FAIL %s %s: %d wrong\n", to_device ? "to" : "from", name, wrong);
  failures += wrong;
}

#define S(lo, count, stride) (Slice){lo, count, stride}
#define BOTH_WAYS(array, section, ...)                                                             \
  reset((int *)array);                                                                             \
  PRAGMA(omp target update to(array section))                                                      \
  expect(#array #section, (int *)array, 1, __VA_ARGS__);                                           \
  reset((int *)array);                                                                             \
  PRAGMA(omp target update from(array section))                                                    \
  expect(#array #section, (int *)array, 0, __VA_ARGS__)

int main(int argc, char **argv) {
  int count = 5, stride = 7;
#pragma omp target data map(alloc: line, cube)
  {
    BOTH_WAYS(line, [0:10:2], S(0, 1, 1), S(0, 1, 1), S(0, 10, 2));
    BOTH_WAYS(line, [5:20:3], S(0, 1, 1), S(0, 1, 1), S(5, 20, 3));
    BOTH_WAYS(cube, [1:2][0:Y][0:Z], S(1, 2, 1), S(0, Y, 1), S(0, Z, 1));
    BOTH_WAYS(cube, [1:3][2:4][3:2], S(1, 3, 1), S(2, 4, 1), S(3, 2, 1));
    BOTH_WAYS(cube, [0:X][3:1][0:Z], S(0, X, 1), S(3, 1, 1), S(0, Z, 1));
    BOTH_WAYS(cube, [0:3:2][0:3:3][0:4:2], S(0, 3, 2), S(0, 3, 3), S(0, 4, 2));
    BOTH_WAYS(cube, [0:3:2][0:2:3][1:3:2], S(0, 3, 2), S(0, 2, 3), S(1, 3, 2));
    if (argc > 1) {
      BOTH_WAYS(line, [3:count:stride], S(0, 1, 1), S(0, 1, 1), S(3, count, stride));
      BOTH_WAYS(cube, [1:3:2][1:2:3][1:3:2], S(1, 3, 2), S(1, 2, 3), S(1, 3, 2));
    }
  }
  CHECK(failures == 0);
}
