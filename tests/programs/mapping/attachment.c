// A mapped pointer is attached to the device copy of what it points at, and the host's never changes.
#include "check.h"

typedef struct { int n, *data; } View;
typedef struct Node { int value; struct Node *next; } Node;

static void a_section_with_a_lower_bound(void) {
  int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  View v = {8, a};
#pragma omp target data map(tofrom: v, v.data[3:2])
  {
    CHECK(PEEK(v.data) + 3 == mapped(a + 3) && !present(a));
#pragma omp target
    v.data[4] += v.data[3];
    CHECK(a[4] == 4);
  }
  CHECK(v.data == a && a[4] == 7 && !present(&v) && !present(a + 3));
}

static void either_may_come_first(void) {
  int a[4] = {0}, b[4] = {0};
  View early = {4, a}, late = {4, b};
#pragma omp target enter data map(to: early, b)
  CHECK(PEEK(early.data) == a);
#pragma omp target enter data map(to: early.data[0:4])
#pragma omp target enter data map(to: late, late.data[0:4])
  CHECK(PEEK(early.data) == mapped(a) && PEEK(late.data) == mapped(b));
#pragma omp target exit data map(delete: a, b, early, late)
  CHECK(!present(a) && !present(b) && !present(&early) && !present(&late));
}

static void a_pointer_follows_each_new_target(void) {
  int rows[3][4] = {{1}, {2}, {3}};
  View v = {4, NULL};
#pragma omp target data map(tofrom: v)
  for (int r = 0; r < 6; r++) {
    v.data = rows[r % 3];
#pragma omp target map(tofrom: v.data[0:4]) map(alloc: v)
    v.data[1] += v.data[0];
  }
  CHECK(v.data == rows[2] && rows[0][1] == 2 && rows[1][1] == 4 && rows[2][1] == 6);
}

static void an_array_of_pointers(void) {
  enum { ROWS = 40 };
  int cells[ROWS][2], *table[ROWS], **rows = table;
  for (int r = 0; r < ROWS; r++) rows[r] = cells[r], cells[r][0] = r, cells[r][1] = 0;
#pragma omp target enter data map(to: rows[0:ROWS])
  for (int i = 0; i < ROWS; i++) {
    int r = i * 7 % ROWS;
#pragma omp target enter data map(to: rows[r][0:2])
  }
#pragma omp target
  for (int r = 0; r < ROWS; r++) rows[r][1] = 2 * rows[r][0];
  for (int r = 0; r < ROWS; r++) {
    CHECK(cells[r][1] == 0);
#pragma omp target exit data map(from: rows[r][0:2])
  }
#pragma omp target exit data map(from: rows[0:ROWS])
  for (int r = 0; r < ROWS; r++) CHECK(rows[r] == cells[r] && cells[r][1] == 2 * r);
  CHECK(!present(table));
}

static void a_chain(void) {
  Node c = {3, NULL}, b = {2, &c}, a = {1, &b};
#pragma omp target map(tofrom: a, a.next[0:1]) map(to: a.next->next[0:1])
  a.value = a.next->value += a.next->next->value++;
  CHECK(a.value == 5 && b.value == 5 && c.value == 3 && a.next == &b && b.next == &c);
  CHECK(!present(&a) && !present(&b) && !present(&c));
}

static void a_pointer_into_its_own_struct(void) {
  struct { int *cursor, room[4]; } s = {s.room, {1, 2, 3, 4}};
#pragma omp target map(tofrom: s, s.cursor[0:4])
  s.cursor[3] = s.cursor == s.room ? 9 : -1;
  CHECK(s.cursor == s.room && s.room[3] == 9 && !present(&s));
}

static void an_empty_section_of_null(void) {
  View v = {0, NULL};
  int is_null = 0;
#pragma omp target map(tofrom: v, v.data[0:v.n], is_null)
  is_null = !v.data;
  CHECK(is_null && !v.data && !present(&v));
}

static void attachment_ends_with_the_mapping(void) {
  int a[4] = {0}, b[4] = {0};
  View v = {4, a};
#pragma omp target data map(to: v, v.data[0:4])
  CHECK(PEEK(v.data) != a);
  v.data = b;
#pragma omp target data map(tofrom: v)
  CHECK(PEEK(v.data) == b);
  CHECK(v.data == b);
}

int main(void) {
  a_section_with_a_lower_bound();
  either_may_come_first();
  a_pointer_follows_each_new_target();
  an_array_of_pointers();
  a_chain();
  a_pointer_into_its_own_struct();
  an_empty_section_of_null();
  attachment_ends_with_the_mapping();
}
