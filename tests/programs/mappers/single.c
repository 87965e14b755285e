// One struct through a mapper, in every construct.
#include "check.h"

typedef struct { int len, *data, tag; } Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0:v.len])

static int a[4];
static Vec fresh(void) {
  CHECK(!present(a));
  for (int i = 0; i < 4; i++) a[i] = i + 1;
  return (Vec){4, a, 7};
}

static void double_on_device(Vec *v) {
#pragma omp target map(alloc: v[0])
  {
    v->tag *= 2;
    for (int i = 0; i < v->len; i++) v->data[i] *= 2;
  }
}

static void regions(void) {
  Vec v = fresh();
#pragma omp target
  v.data[0] = v.tag++;
  CHECK(a[0] == 7 && v.tag == 8 && v.data == a && !present(&v));
  a[1] = 20;
#pragma omp target map(to: v)
  v.data[1] = v.tag = 0;
  CHECK(a[1] == 20 && v.tag == 8);
#pragma omp target map(tofrom: v)
  v.tag = v.data[1];
  CHECK(v.tag == 20 && !present(&v));
}

static void enter_and_exit_balance(void) {
  Vec v = fresh();
#pragma omp target enter data map(to: v)
#pragma omp target enter data map(to: v)
  double_on_device(&v);
#pragma omp target exit data map(from: v)
  CHECK(a[3] == 4 && v.tag == 7 && present(&v) && present(a));
#pragma omp target exit data map(from: v)
  CHECK(a[3] == 8 && v.tag == 14 && v.data == a && !present(&v));
}

static void updates(void) {
  Vec v = fresh();
#pragma omp target data map(to: v)
  {
    a[0] = 50, v.tag = 60;
#pragma omp target update to(v)
    CHECK(PEEK(v.data) == mapped(a));
    double_on_device(&v);
    CHECK(a[0] == 50);
#pragma omp target update from(v)
    CHECK(a[0] == 100 && v.tag == 120 && v.data == a);
  }
  CHECK(!present(&v));
}

static void release_copies_nothing(void) {
  Vec v = fresh();
#pragma omp target enter data map(to: v)
  double_on_device(&v);
#pragma omp target exit data map(release: v)
  CHECK(a[0] == 1 && v.tag == 7 && !present(&v));
}

static void always_reaches_every_component(void) {
  Vec v = fresh();
#pragma omp target data map(to: v)
  {
    a[0] = 50, v.tag = 60;
#pragma omp target map(always, tofrom: v)
    v.data[1] = v.tag += v.data[0];
    CHECK(a[1] == 110 && v.tag == 110 && v.data == a);
  }
  CHECK(!present(&v));
}

static void delete_reaches_every_component(void) {
  Vec v = fresh();
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to: v)
  }
#pragma omp target exit data map(delete: v)
  CHECK(!present(&v) && !present(a));
}

int main(void) {
  regions();
  enter_and_exit_balance();
  updates();
  release_copies_nothing();
  always_reaches_every_component();
  delete_reaches_every_component();
}
