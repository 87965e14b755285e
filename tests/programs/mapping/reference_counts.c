// Data moves when a count leaves or reaches zero, or when always asks for it, and at no other time.
#include "check.h"

static void only_the_first_enter_copies(void) {
  int x = 1;
#pragma omp target enter data map(to: x)
  x = 2;
#pragma omp target enter data map(to: x)
  CHECK(PEEK(x) == 1);
#pragma omp target enter data map(always, to: x)
  CHECK(PEEK(x) == 2);
  x = 3;
#pragma omp target enter data map(always, alloc: x)
  CHECK(PEEK(x) == 2);
#pragma omp target exit data map(delete: x)
  CHECK(!present(&x) && x == 3);
}

static void only_the_last_exit_copies(void) {
  int x = 1;
  for (int i = 0; i < 4; i++) {
#pragma omp target enter data map(to: x)
  }
  x = 2;
#pragma omp target exit data map(from: x)
  CHECK(x == 2);
#pragma omp target exit data map(always, from: x)
  CHECK(x == 1);
  x = 3;
#pragma omp target exit data map(release: x)
  CHECK(x == 3 && present(&x));
#pragma omp target exit data map(from: x)
  CHECK(x == 1 && !present(&x));
}

static void absent_data_is_left_alone(void) {
  int x = 1;
#pragma omp target exit data map(always, from: x)
#pragma omp target exit data map(delete: x)
#pragma omp target update from(x)
#pragma omp target update to(x)
  CHECK(x == 1 && !present(&x));
}

static void a_part_counts_for_the_whole(void) {
  int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma omp target enter data map(to: a)
#pragma omp target enter data map(to: a[2:2])
#pragma omp target
  for (int i = 0; i < 8; i++) a[i] += 10;
#pragma omp target exit data map(from: a)
  CHECK(a[0] == 0 && present(&a[7]));
#pragma omp target exit data map(from: a[5:2])
  CHECK(a[4] == 4 && a[5] == 15 && a[6] == 16 && a[7] == 7 && !present(a));
}

static void neighbours_are_separate(void) {
  int a[12] = {0};
#pragma omp target enter data map(to: a[4:4])
#pragma omp target enter data map(to: a[0:4])
#pragma omp target enter data map(to: a[8:4])
#pragma omp target exit data map(delete: a[4:4])
  CHECK(present(&a[3]) && !present(&a[4]) && !present(&a[7]) && present(&a[8]));
#pragma omp target exit data map(release: a[0:4])
#pragma omp target exit data map(release: a[8:4])
  CHECK(!present(&a[0]) && !present(&a[11]));
}

static void delete_inside_a_data_region(void) {
  int x = 1;
#pragma omp target data map(tofrom: x)
  {
#pragma omp target map(alloc: x)
    x = 2;
#pragma omp target exit data map(delete: x)
  }
  CHECK(x == 1 && !present(&x));
}

static void map_types_of_a_region(void) {
  int to = 1, from = 2, both = 3, neither = 4;
#pragma omp target map(to: to) map(from: from) map(tofrom: both) map(alloc: neither)
  neither = from = to + both, both = to = 9;
  CHECK(to == 1 && from == 4 && both == 9 && neither == 4);
}

int main(void) {
  only_the_first_enter_copies();
  only_the_last_exit_copies();
  absent_data_is_left_alone();
  a_part_counts_for_the_whole();
  neighbours_are_separate();
  delete_inside_a_data_region();
  map_types_of_a_region();
}
