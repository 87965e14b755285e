// Members are mapped and moved one by one, and keep their distances on the device.
#include "check.h"

typedef struct { char tag; double values[4]; short count; } Inner;
typedef struct { int before; char flag; Inner inner; long last; int after; } Outer;

static void each_member_has_its_own_map_type(void) {
  Outer s = {1, 2, {3, {4, 5, 6, 7}, 8}, 9, 10};
#pragma omp target map(to: s.flag) map(tofrom: s.inner.values[1:2]) map(from: s.last)
  {
    s.last = s.flag + s.inner.values[1];
    s.inner.values[2] *= 2;
    s.flag = 0;
  }
  CHECK(s.before == 1 && s.flag == 2 && s.last == 7 && s.after == 10);
  CHECK(s.inner.tag == 3 && s.inner.count == 8 && s.inner.values[0] == 4);
  CHECK(s.inner.values[1] == 5 && s.inner.values[2] == 12 && s.inner.values[3] == 7);
  CHECK(!present(&s.flag) && !present(&s.last));
}

static void members_of_a_present_struct_stay(void) {
  Outer s = {.flag = 1, .last = 2};
#pragma omp target data map(tofrom: s)
  {
    s.flag = 5, s.last = 6;
#pragma omp target map(tofrom: s.flag, s.last)
    s.flag += 10, s.last += 10;
    CHECK(s.flag == 5 && s.last == 6);
#pragma omp target map(always, tofrom: s.last) map(tofrom: s.flag)
    s.last += s.flag;
    CHECK(s.flag == 5 && s.last == 17);
  }
  CHECK(s.flag == 11 && !present(&s));
}

static void enter_and_exit_name_different_members(Outer *s) {
  *s = (Outer){.before = 1, .flag = 2, .last = 3};
#pragma omp target enter data map(to: s->before, s->flag, s->last)
  CHECK((char *)mapped(&s->last) - (char *)mapped(s) == (char *)&s->last - (char *)s);
#pragma omp target map(alloc: s->before, s->last)
  s->before = s->last = 8;
#pragma omp target exit data map(from: s->last) map(release: s->flag)
  CHECK(s->before == 1 && s->last == 8 && !present(s) && !present(&s->last));
}

static void delete_of_members_resets_the_count(void) {
  Outer s = {0};
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to: s.flag, s.last)
  }
#pragma omp target exit data map(delete: s.flag, s.last)
  CHECK(!present(&s.flag) && !present(&s.last));
}

static void members_of_an_element(void) {
  Outer many[4] = {[2] = {.flag = 3, .after = 4}};
#pragma omp target map(to: many[2].flag) map(tofrom: many[2].after)
  many[2].after *= many[2].flag;
  CHECK(many[2].after == 12 && !present(&many[2].flag));
}

int main(void) {
  Outer s;
  each_member_has_its_own_map_type();
  members_of_a_present_struct_stay();
  enter_and_exit_name_different_members(&s);
  delete_of_members_resets_the_count();
  members_of_an_element();
}
