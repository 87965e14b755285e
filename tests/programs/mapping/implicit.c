// What a region uses without naming it.
#include "check.h"

static void scalars_are_copied_in_and_aggregates_both_ways(void) {
  int scalar = 1, array[2] = {2, 0};
  struct { int member; } s = {3};
#pragma omp target
  scalar = array[1] = s.member = scalar + array[0] + s.member;
  CHECK(scalar == 1 && array[1] == 6 && s.member == 6);
#pragma omp target defaultmap(tofrom: scalar) defaultmap(to: aggregate)
  scalar = array[0] = array[1];
  CHECK(scalar == 6 && array[0] == 2);
}

static void an_array_of_which_a_section_is_present(int lo, int n) {
  int a[12];
  for (int i = 0; i < 12; i++) a[i] = i;
#pragma omp target data map(tofrom: a[lo:n])
  {
#pragma omp target
    for (int i = lo; i < lo + n; i++) a[i] += 100;
    CHECK(a[lo] == lo && PEEK(a[lo]) == lo + 100);
  }
  for (int i = 0; i < 12; i++) CHECK(a[i] == i + (i >= lo && i < lo + n ? 100 : 0) && !present(a + i));
}

static void a_struct_of_which_members_are_present(void) {
  struct { long a, b, c, d; } s = {1, 2, 3, 4};
#pragma omp target data map(tofrom: s.b, s.c)
  {
#pragma omp target
    s.b += s.c;
    CHECK(s.b == 2);
  }
  CHECK(s.a == 1 && s.b == 5 && s.d == 4 && !present(&s.b));
}

static unsigned long seen_by_a_kernel(int *p) {
  unsigned long seen = 1;
#pragma omp target map(from: seen)
  seen = (unsigned long)p;
  return seen;
}

static void pointers_are_translated_when_they_can_be(void) {
  int a[12], *p = a;
  CHECK(seen_by_a_kernel(a) == (unsigned long)a && seen_by_a_kernel(NULL) == 0);
#pragma omp target data map(alloc: p[4:4])
  {
    unsigned long section = (unsigned long)mapped(a + 4);
    CHECK(seen_by_a_kernel(a + 7) == section + 3 * sizeof *a);
    // From the base of a section to its start is its extended range.
    CHECK(seen_by_a_kernel(a) == section - 4 * sizeof *a);
    CHECK(seen_by_a_kernel(a + 2) == section - 2 * sizeof *a);
    CHECK(seen_by_a_kernel(a + 10) == (unsigned long)(a + 10));
  }
  CHECK(!present(a + 4));
}

static void a_pointer_into_data_of_the_same_construct(void) {
  int a[4] = {1, 2, 3, 4}, *before = a + 1, *after = a + 2;
#pragma omp target map(tofrom: a)
  *before += 10, a[0] = a[1], *after += 10;
  CHECK(a[0] == 12 && a[1] == 12 && a[2] == 13 && !present(a));
}

static void variable_length_arrays(int rows, int columns) {
  int m[rows][columns];
#pragma omp target
  for (int r = 0; r < rows; r++)
    for (int c = 0; c < columns; c++) m[r][c] = r * columns + c;
  CHECK(m[rows - 1][columns - 1] == rows * columns - 1);
}

int main(void) {
  scalars_are_copied_in_and_aggregates_both_ways();
  an_array_of_which_a_section_is_present(0, 4);
  an_array_of_which_a_section_is_present(4, 4);
  an_array_of_which_a_section_is_present(8, 4);
  a_struct_of_which_members_are_present();
  pointers_are_translated_when_they_can_be();
  a_pointer_into_data_of_the_same_construct();
  variable_length_arrays(3, 5);
}
