// ompx_hold keeps a count of its own, which exit data can neither lower nor reset.
#include "check.h"

static void survives_exit_data(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom: x)
  {
#pragma omp target map(alloc: x)
    x = 2;
#pragma omp target exit data map(from: x)
#pragma omp target exit data map(delete: x)
    CHECK(present(&x) && x == 1);
  }
  CHECK(!present(&x) && x == 2);
}

static void the_dynamic_count_may_outlive_it(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom: x)
  {
    x = 2;
#pragma omp target enter data map(to: x)
  }
  CHECK(x == 2 && PEEK(x) == 1);
#pragma omp target exit data map(from: x)
  CHECK(x == 1 && !present(&x));
}

static void delete_resets_only_the_dynamic_count(void) {
  int x = 1;
#pragma omp target enter data map(to: x)
#pragma omp target enter data map(to: x)
  x = 2;
#pragma omp target data map(ompx_hold, from: x)
  {
#pragma omp target data map(ompx_hold, from: x)
    {
#pragma omp target exit data map(delete: x)
    }
    CHECK(present(&x) && x == 2);
  }
  CHECK(!present(&x) && x == 1);
}

static void holds_members(void) {
  struct { int a, b, c; } s = {1, 2, 3};
#pragma omp target data map(ompx_hold, tofrom: s.a, s.c)
  {
#pragma omp target map(ompx_hold, tofrom: s.a, s.c)
    s.a = s.c = 7;
#pragma omp target exit data map(delete: s.a, s.c)
    CHECK(present(&s.c) && s.c == 3);
  }
  CHECK(s.a == 7 && s.b == 2 && s.c == 7 && !present(&s));
}

int main(void) {
  survives_exit_data();
  the_dynamic_count_may_outlive_it();
  delete_resets_only_the_dynamic_count();
  holds_members();
}
