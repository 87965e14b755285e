// With unified shared memory a kernel works on the host's storage, unless close asks for a copy.
#include "check.h"

#pragma omp requires unified_shared_memory

int global = 1, linked = 2;
#pragma omp declare target to(global) link(linked)

static unsigned long address_in_a_kernel(int *p) {
  unsigned long at = 0;
#pragma omp target map(tofrom: p[0:1], at)
  at = (unsigned long)p;
  return at;
}

static void nothing_is_copied(void) {
  int x = 1, *heap = calloc(1, sizeof *heap);
  struct { int *data; } s = {heap};
#pragma omp target map(to: x) map(present, to: s)
  x++, *s.data = 5, global += 10, linked += 10;
  CHECK(x == 2 && *heap == 5 && global == 11 && linked == 12);
#pragma omp target data map(tofrom: s, s.data[0:1]) use_device_ptr(heap)
  {
#pragma omp target update to(s.data[0:1])
    CHECK(s.data == heap && address_in_a_kernel(heap) == (unsigned long)heap);
  }
  free(heap);
}

static void close_makes_a_copy_that_others_share(void) {
  int a[4] = {1};
#pragma omp target enter data map(close, to: a)
  CHECK(address_in_a_kernel(a) != (unsigned long)a);
  a[0] = 2;
#pragma omp target
  a[1] = a[0];
  CHECK(a[1] == 0);
#pragma omp target update from(a[1:1])
  CHECK(a[0] == 2 && a[1] == 1);
#pragma omp target exit data map(from: a)
  CHECK(a[0] == 1 && address_in_a_kernel(a) == (unsigned long)a);
}

static void a_close_struct_points_at_host_data(void) {
  int a[2] = {0};
  struct { int n, *data; } s = {1, a};
#pragma omp target map(close, to: s)
  s.data[1] = s.n++;
  CHECK(s.n == 1 && s.data == a && a[1] == 1);
}

static void a_close_struct_points_at_close_data(void) {
  int a[2] = {3, 0};
  struct { int n, *data; } s = {1, a};
#pragma omp target map(close, tofrom: s) map(close, to: s.data[0:2])
  s.n = s.data[0]++;
  CHECK(s.n == 3 && s.data == a && a[0] == 3);
}

// The kernel gets the host's struct, so a copy of a part would be stale when it came back.
static void close_parts_of_a_host_struct_lose_nothing(void) {
  int a[2] = {3, 0};
  struct { int n, other, m, *data; } s = {1, 7, 2, a};
#pragma omp target map(close, tofrom: s.n, s.m)
  s.n += s.m++;
  CHECK(s.n == 3 && s.m == 3 && s.other == 7);
#pragma omp target map(tofrom: s) map(close, tofrom: s.data[0:2])
  s.data[1] = s.other;
  CHECK(s.data == a && a[1] == 7);
#pragma omp target data map(close, tofrom: s.n, s.m)
#pragma omp target map(tofrom: s)
  s.m = 9;
  CHECK(s.m == 9);
#pragma omp target data map(tofrom: s) map(close, tofrom: s.data[0:2])
#pragma omp target
  s.data[1] = 11;
  CHECK(a[1] == 11);
}

static void close_on_what_a_host_pointer_leads_to_loses_nothing(void) {
  int a[4] = {0};
  struct { int n, *data; } s = {4, a}, *outer = &s;
#pragma omp target data map(close, tofrom: s.data[0:4])
#pragma omp target
  s.data[0] = 7;
#pragma omp target enter data map(close, to: outer->data[0:4])
#pragma omp target map(close, present, tofrom: outer->data[0:4])
  outer->data[1] = 8;
#pragma omp target exit data map(close, present, from: outer->data[0:4])
  // The region does not name `a`.
#pragma omp target map(close, tofrom: a) map(to: s)
  s.data[2] = 9;
  CHECK(a[0] == 7 && a[1] == 8 && a[2] == 9);
}

static void close_on_a_part_loses_nothing(void) {
  struct { int first, second; } s = {1, 2};
#pragma omp target data map(close, tofrom: s.second)
#pragma omp target
  s.first += s.second++;
  CHECK(s.first == 3 && s.second == 3);
}

typedef struct { int n, *data; } Vec;
#pragma omp declare mapper(Vec v) map(v) map(close, tofrom: v.data[0:v.n])

static void close_inside_a_mapper_loses_nothing(void) {
  int a[2] = {0};
  Vec v = {2, a};
#pragma omp target map(tofrom: v)
  v.data[1] = 5;
  CHECK(a[1] == 5);
}

static void firstprivate_is_still_a_copy(void) {
  int a[8] = {1};
#pragma omp target firstprivate(a)
  global = a[0]++;
  CHECK(global == 1 && a[0] == 1);
}

int main(void) {
  nothing_is_copied();
  close_makes_a_copy_that_others_share();
  a_close_struct_points_at_host_data();
  a_close_struct_points_at_close_data();
  close_parts_of_a_host_struct_lose_nothing();
  close_on_what_a_host_pointer_leads_to_loses_nothing();
  close_on_a_part_loses_nothing();
  close_inside_a_mapper_loses_nothing();
  firstprivate_is_still_a_copy();
}
