// A copy that covers attached pointers moves everything around them and leaves them as they are,
// on both sides and whichever construct asks for it.
#include "check.h"

typedef struct { int *first, a, *middle, *plain, b, *last; } Holder;
enum { COUNT = 3 };
static Holder holders[COUNT];
static int targets[COUNT][3], loose[2];

static void set_on_host(int value) {
  for (int i = 0; i < COUNT; i++) holders[i].a = holders[i].b = value, holders[i].plain = loose + value % 2;
}

static void set_on_device(int value) {
  unsigned long plain = (unsigned long)(loose + value % 2);
#pragma omp target map(present, alloc: holders)
  for (int i = 0; i < COUNT; i++) holders[i].a = holders[i].b = value, holders[i].plain = (int *)plain;
}

static void check_host(int value) {
  for (int i = 0; i < COUNT; i++) {
    Holder h = holders[i];
    CHECK(h.a == value && h.b == value && h.plain == loose + value % 2);
    CHECK(h.first == targets[i] && h.middle == targets[i] + 1 && h.last == targets[i] + 2);
  }
}

static void check_both(int value) {
  check_host(value);
  for (int i = 0; i < COUNT; i++) {
    Holder h = PEEK(holders[i]);
    int *row = mapped(targets[i]);
    CHECK(h.a == value && h.b == value && h.plain == loose + value % 2);
    CHECK(h.first == row && h.middle == mapped(targets[i] + 1) && h.last == mapped(targets[i] + 2));
  }
}

int main(void) {
  for (int i = 0; i < COUNT; i++)
    holders[i] = (Holder){.first = targets[i], .middle = targets[i] + 1, .last = targets[i] + 2};
#pragma omp target enter data map(to: holders)
  for (Holder *h = holders; h < holders + COUNT; h++) {
#pragma omp target enter data map(to: h->first[0:1])
#pragma omp target enter data map(to: h->middle[0:1])
#pragma omp target enter data map(to: h->last[0:1])
  }

  set_on_host(1);
#pragma omp target update to(holders)
  check_both(1);
  set_on_host(2);
#pragma omp target enter data map(always, to: holders)
  check_both(2);
  set_on_device(3);
#pragma omp target update from(holders)
  check_both(3);
  set_on_device(4);
#pragma omp target exit data map(always, from: holders)
  check_both(4);

  set_on_host(5);
#pragma omp target map(always, tofrom: holders)
  holders[1].middle[0] = holders[2].b;
  check_both(5);
  CHECK(targets[1][1] == 0 && PEEK(targets[1][1]) == 5);

  // Strided copies, and copies that begin or end inside a pointer.
  set_on_host(6);
#pragma omp target update to(holders[0:2:2])
#pragma omp target update to(holders[1:1])
  check_both(6);
  set_on_device(7);
#pragma omp target update from(holders[0:2:2])
#pragma omp target update from(holders[1:1])
  check_both(7);
  char *bytes = (char *)holders;
  set_on_host(8);
  for (unsigned long at = 0; at < sizeof holders; at += 3) {
#pragma omp target update to(bytes[at:3])
  }
  check_both(8);
  set_on_device(9);
  for (unsigned long at = 0; at < sizeof holders; at += 3) {
#pragma omp target update from(bytes[at:3])
  }
  check_both(9);

  set_on_device(10);
#pragma omp target exit data map(from: holders)
  CHECK(!present(holders));
  check_host(10);
}
