// A large program's start: 2,000 kernels and as many device globals, each used once.
#include "check.h"

#define TEN(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7) m(p##8) m(p##9)
#define HUNDRED(m, p) \
  TEN(m, p##0) TEN(m, p##1) TEN(m, p##2) TEN(m, p##3) TEN(m, p##4) \
  TEN(m, p##5) TEN(m, p##6) TEN(m, p##7) TEN(m, p##8) TEN(m, p##9)
#define THOUSAND(m, p) \
  HUNDRED(m, p##0) HUNDRED(m, p##1) HUNDRED(m, p##2) HUNDRED(m, p##3) HUNDRED(m, p##4) \
  HUNDRED(m, p##5) HUNDRED(m, p##6) HUNDRED(m, p##7) HUNDRED(m, p##8) HUNDRED(m, p##9)
#define ALL(m) THOUSAND(m, 1) THOUSAND(m, 2)

#define DEFINE(n) \
  long global##n = 1; \
  PRAGMA(omp declare target enter(global##n)) \
  static void kernel##n(long *sum) { PRAGMA(omp target map(tofrom: sum[:1])) *sum += global##n; }
#define CALL(n) kernel##n(&sum);
ALL(DEFINE)

int main(void) {
  long sum = 0;
  ALL(CALL)
  CHECK(sum == 2000);
}
