// Arrays of any length through a mapper, in every construct. Each leaves nothing mapped.
#include "check.h"

typedef struct { int len, *data, tag; } Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0:v.len])

enum { MAX = 70, LEN = 3 };
static Vec vecs[MAX];
static int cells[MAX][LEN];

static void set(int value) {
  for (int i = 0; i < MAX; i++) vecs[i] = (Vec){LEN, cells[i], value + i}, cells[i][LEN - 1] = value - i;
}

// vecs[lo:n] have the values of `inside`, and the others those of `outside`.
static void expect(int lo, int n, int inside, int outside) {
  for (int i = 0; i < MAX; i++) {
    int value = i >= lo && i < lo + n ? inside : outside;
    CHECK(vecs[i].data == cells[i] && vecs[i].tag == value + i && cells[i][LEN - 1] == value - i);
  }
}

static void expect_unmapped(void) {
  for (int i = 0; i < MAX; i++) CHECK(!present(&vecs[i]) && !present(cells[i]));
}

#define ADD_ONE for (int i = lo; i < lo + n; i++) vecs[i].tag++, vecs[i].data[LEN - 1]++

static void add_one(int lo, int n) {
#pragma omp target map(tofrom: vecs[lo:n])
  ADD_ONE;
}

static void regions(int lo, int n) {
  for (int value = 100; value <= 300; value += 100) {
    set(value);
    add_one(lo, n);
    expect(lo, n, value + 1, value);
    expect_unmapped();
  }
}

static void enter_update_exit(int lo, int n) {
  set(10);
#pragma omp target enter data map(to: vecs[lo:n])
#pragma omp target enter data map(alloc: vecs[lo:n])
  set(20);
  add_one(lo, n);
  expect(lo, n, 20, 20);
#pragma omp target update from(vecs[lo:n])
  expect(lo, n, 11, 20);
  set(30);
#pragma omp target update to(vecs[lo:n])
  add_one(lo, n);
#pragma omp target exit data map(from: vecs[lo:n])
  expect(lo, n, 30, 30);
#pragma omp target exit data map(from: vecs[lo:n])
  expect(lo, n, 31, 30);
  expect_unmapped();
}

static void one_element_of_a_present_array(int lo, int n) {
  set(10);
#pragma omp target data map(tofrom: vecs[lo:n])
  {
    add_one(lo + n - 1, 1);
    expect(lo, n, 10, 10);
  }
  expect(lo + n - 1, 1, 11, 10);
  expect_unmapped();
}

static void always_and_delete(int lo, int n) {
  set(10);
#pragma omp target enter data map(to: vecs[lo:n])
#pragma omp target enter data map(to: vecs[lo:n])
  set(20);
#pragma omp target map(always, tofrom: vecs[lo:n])
  ADD_ONE;
  expect(lo, n, 21, 20);
#pragma omp target exit data map(delete: vecs[lo:n])
  expect_unmapped();
}

static void elements_share_a_target_or_have_none(void) {
  int shared[1] = {0};
  Vec some[4] = {{1, shared}, {0, NULL}, {1, shared}, {1, shared}};
#pragma omp target map(tofrom: some)
  for (int i = 0; i < 4; i++)
    if (some[i].data) some[i].data[0]++;
  CHECK(shared[0] == 3 && !some[1].data && some[3].data == shared);
  CHECK(!present(shared) && !present(some));
}

int main(void) {
  const int sections[][2] = {{0, 1}, {5, 1}, {0, 2}, {3, 4}, {0, MAX}};
  for (int i = 0; i < 5; i++) {
    int lo = sections[i][0], n = sections[i][1];
    regions(lo, n);
    enter_update_exit(lo, n);
    one_element_of_a_present_array(lo, n);
    always_and_delete(lo, n);
  }
  add_one(2, 0);
  expect_unmapped();
  elements_share_a_target_or_have_none();
}
