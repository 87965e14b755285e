// Declare-target variables are always present; link variables come and go.
#include "check.h"

#pragma omp begin declare target
int table[4] = {1, 2, 3, 4};
struct View { int n, *data; } view;
const int constant[2] = {5, 6};
#pragma omp end declare target
int linked[8], linked_scalar;
#pragma omp declare target link(linked, linked_scalar)

static int read_linked(int i) { return linked[i] + linked_scalar; }

static void only_update_and_always_move_a_global(void) {
  table[0] = 10;
#pragma omp target map(tofrom: table)
  table[1] = table[0] + constant[1];
  CHECK(table[1] == 2 && PEEK(table[1]) == 7);
#pragma omp target map(always, tofrom: table[0:1])
  table[0]++;
#pragma omp target exit data map(from: table)
  CHECK(table[0] == 11 && table[1] == 2);
#pragma omp target exit data map(delete: table)
#pragma omp target update from(table[1:1])
  CHECK(table[1] == 7 && present(table));
}

static void a_pointer_to_a_global_reaches_the_kernels_own(void) {
  int *p = table + 2, same = 0;
#pragma omp target map(from: same)
  same = p == table + 2;
  CHECK(same);
}

static void a_global_holds_an_attached_pointer(void) {
  for (int round = 1; round <= 3; round++) {
    int a[3][2] = {{0}};
    view.n = round, view.data = a[round - 1];
#pragma omp target data map(tofrom: view.data[0:2])
    {
#pragma omp target update to(view.n)
#pragma omp target
      view.data[1] = view.n;
      CHECK(view.data[1] == 0);
#pragma omp target update from(view)
    }
    CHECK(view.data == a[round - 1] && view.data[1] == round);
  }
}

static void a_link_variable_is_mapped_anew_each_time(void) {
  for (int i = 0; i < 8; i++) {
    int seen = 0;
    linked[i] = i, linked_scalar = 100 * i;
#pragma omp target map(tofrom: linked[i:1]) map(to: linked_scalar) map(from: seen)
    seen = read_linked(i), linked[i] = linked_scalar = -1;
    CHECK(seen == 101 * i && linked[i] == -1 && linked_scalar == 100 * i);
    CHECK(!present(linked + i) && !present(&linked_scalar));
  }
}

static void a_link_variable_stays_between_enter_and_exit(void) {
  linked[3] = 1;
#pragma omp target enter data map(to: linked)
  linked[3] = 2;
#pragma omp target
  linked[4] = linked[3];
#pragma omp target update to(linked[3:1])
#pragma omp target
  linked[5] = linked[3];
#pragma omp target exit data map(from: linked)
  CHECK(linked[4] == 1 && linked[5] == 2 && !present(linked));
}

int main(void) {
  only_update_and_always_move_a_global();
  a_pointer_to_a_global_reaches_the_kernels_own();
  a_global_holds_an_attached_pointer();
  a_link_variable_is_mapped_anew_each_time();
  a_link_variable_stays_between_enter_and_exit();
}
