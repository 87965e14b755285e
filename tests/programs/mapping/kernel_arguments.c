// FLAGS: -Wno-unused-variable
// Kernels with 0, 7, 70 and 300 arguments (by-value ints and doubles, mapped arrays, firstprivate
// structs) receive each one in the right place.
#include "check.h"

typedef struct { char tag; long value; } Pair;
#pragma omp begin declare target
int calls;
#pragma omp end declare target

// A group is seven variables and a wide group ten; group n gives them values derived from n.
#define DECLARE(n)                                                                                 \
  int a##n = n, b##n = n + 1; double c##n = n + 0.5; char d##n = n % 100;                          \
  Pair e##n = {1, n * 3}; long in##n[2] = {0, n * 5}, out##n[1] = {0};                             \
  float f##n = n * 2; short g##n = -n; long h##n = n * (1L << 33);
#define SUM(n) a##n + 2 * b##n + (long)(6 * c##n) + 5 * d##n + 7 * e##n.value + 11 * in##n[1]
#define WIDE_SUM(n) SUM(n) + 13 * (long)f##n + 17 * g##n + h##n
#define RUN(n) out##n[0] = SUM(n);
#define WIDE_RUN(n) out##n[0] = WIDE_SUM(n);
#define VERIFY(n) CHECK(out##n[0] == SUM(n));
#define WIDE_VERIFY(n) CHECK(out##n[0] == WIDE_SUM(n));
#define TEN(m, t) m(t##0) m(t##1) m(t##2) m(t##3) m(t##4) m(t##5) m(t##6) m(t##7) m(t##8) m(t##9)
#define THIRTY(m) TEN(m, 2) TEN(m, 3) TEN(m, 4)

int main(void) {
  DECLARE(1) TEN(DECLARE, 1) THIRTY(DECLARE)
#pragma omp target
  calls++;
#pragma omp target update from(calls)
  CHECK(calls == 1);
#pragma omp target firstprivate(e1)
  { RUN(1) }
  VERIFY(1)
#pragma omp target firstprivate(e10, e12, e14, e16, e18)
  { TEN(RUN, 1) }
  TEN(VERIFY, 1)
#pragma omp target firstprivate(e20, e25, e30, e35, e40, e49)
  { THIRTY(WIDE_RUN) }
  THIRTY(WIDE_VERIFY)
}
