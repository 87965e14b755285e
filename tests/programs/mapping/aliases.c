// Clauses of one construct that name the same storage act together: their order does not matter,
// nor which of them names the larger part, and the count changes once.
#include "check.h"

enum { N = 16, LO = 4, LEN = 6 };
static int a[N];
// Two names for all of the array, and one for a part of it.
#define ALIASES int *all = fresh(), *same = all, *part = all + LO; (void)same, (void)part

static int *fresh(void) {
  static int round;
  CHECK(!present(a) && !present(a + LO));
  round += 100;
  for (int i = 0; i < N; i++) a[i] = round + i;
  return a;
}

// Whether a[lo:len], and nothing else, has grown by 1000 since it started at `first`.
static int grown(int first, int lo, int len) {
  int wrong = 0;
  for (int i = 0; i < N; i++) wrong += a[i] != first + i + (i >= lo && i < lo + len ? 1000 : 0);
  return !wrong && !present(a) && !present(a + LO);
}

#define EITHER_ORDER(test, one, other, ...) test(one other, __VA_ARGS__) test(other one, __VA_ARGS__)

// The kernel reads and writes all[lo:len], which both clauses cover.
#define REGION(clauses, lo, len)                                                                   \
  {                                                                                                \
    ALIASES;                                                                                       \
    int first = a[0];                                                                              \
    PRAGMA(omp target clauses)                                                                     \
    for (int i = lo; i < lo + len; i++) same[i] = all[i] + 1000 + (part - all - LO);               \
    CHECK(grown(first, lo, len));                                                                  \
  }

#define DATA_REGION(clauses, lo, len)                                                              \
  {                                                                                                \
    ALIASES;                                                                                       \
    int first = a[0];                                                                              \
    PRAGMA(omp target data clauses)                                                                \
    grow(lo, len);                                                                                 \
    CHECK(grown(first, lo, len));                                                                  \
  }

// The data is mapped `count` times, and one exit must end that and bring a[lo:len] home.
#define EXIT(clauses, count, lo, len)                                                              \
  {                                                                                                \
    ALIASES;                                                                                       \
    int first = a[0];                                                                              \
    enter(count);                                                                                  \
    grow(0, N);                                                                                    \
    PRAGMA(omp target exit data clauses)                                                           \
    CHECK(grown(first, lo, len));                                                                  \
  }

// One enter counts once, and copies a[lo:len].
#define ENTER(clauses, lo, len)                                                                    \
  {                                                                                                \
    ALIASES;                                                                                       \
    PRAGMA(omp target enter data clauses)                                                          \
    for (int i = lo; i < lo + len; i++) CHECK(PEEK(a[i]) == a[i]);                                 \
    CHECK(present(a) && present(a + N - 1));                                                       \
    PRAGMA(omp target exit data map(release: a))                                                   \
  }

static void enter(int count) {
  while (count--) {
#pragma omp target enter data map(to: a)
  }
}

static void grow(int lo, int len) {
#pragma omp target map(present, alloc: a[lo:len])
  for (int i = lo; i < lo + len; i++) a[i] += 1000;
}

static void an_exit_counts_once(void) {
  ALIASES;
  enter(2);
  int first = a[0];
  grow(0, N);
#pragma omp target exit data map(from: all[0:N]) map(from: same[0:N]) map(release: part[0:LEN])
  CHECK(present(a) && a[0] == first);
#pragma omp target exit data map(from: all[0:N], same[0:N])
  CHECK(grown(first, 0, N));
}

static void present_data_moves_only_for_always(void) {
  ALIASES;
  enter(1);
  int first = a[0];
  a[0] = a[LO] = -1;
#pragma omp target map(to: all[0:N]) map(from: same[0:N]) map(always, tofrom: part[0:1])
  same[1] = part[0] = all[0] + all[LO];
  CHECK(a[0] == -1 && a[1] == first + 1 && a[LO] == first - 1);
#pragma omp target exit data map(release: a)
  CHECK(!present(a));
}

int main(void) {
  EITHER_ORDER(REGION, map(to: all[0:N]), map(from: same[0:N]), 0, N)
  EITHER_ORDER(REGION, map(alloc: all[0:N]), map(tofrom: same[0:N]), 0, N)
  EITHER_ORDER(REGION, map(to: all[0:N]), map(from: part[0:LEN]), LO, LEN)
  EITHER_ORDER(REGION, map(alloc: all[0:N]), map(tofrom: part[0:LEN]), LO, LEN)
  EITHER_ORDER(DATA_REGION, map(to: all[0:N]), map(from: same[0:N]), 0, N)
  EITHER_ORDER(DATA_REGION, map(to: all[0:N]), map(from: part[0:LEN]), LO, LEN)
  EITHER_ORDER(DATA_REGION, map(to: all[0:N]), map(from: same[0:LEN]), 0, LEN)
  EITHER_ORDER(ENTER, map(alloc: all[0:N]), map(to: same[0:N]), 0, N)
  EITHER_ORDER(ENTER, map(alloc: all[0:N]), map(to: part[0:LEN]), LO, LEN)
  EITHER_ORDER(ENTER, map(to: all[0:N]), map(alloc: part[0:LEN]), 0, N)
  EITHER_ORDER(EXIT, map(release: all[0:N]), map(from: same[0:N]), 1, 0, N)
  EITHER_ORDER(EXIT, map(delete: all[0:N]), map(from: same[0:N]), 1, 0, N)
  EITHER_ORDER(EXIT, map(delete: all[0:N]), map(from: same[0:N]), 3, 0, N)
  EITHER_ORDER(EXIT, map(delete: all[0:N]), map(from: part[0:LEN]), 3, LO, LEN)
  EITHER_ORDER(EXIT, map(delete: part[0:LEN]), map(from: all[0:N]), 3, 0, N)
  an_exit_counts_once();
  present_data_moves_only_for_always();
}
