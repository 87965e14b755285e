// Named mappers, mappers of a few members, mappers behind pointers, and members that have one.
#include "check.h"

typedef struct { int len, *data; } Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0:v.len])
typedef struct { int *in, unmapped, *out, len; } Job;
#pragma omp declare mapper(directed: Job j) map(to: j.len, j.in[0:j.len]) map(from: j.out[0:j.len])
typedef struct { int rows; Vec *row; } Matrix;
#pragma omp declare mapper(Matrix m) map(m, m.row[0:m.rows])
typedef struct { int id; Vec left, right; } Pair;

static void a_named_mapper_with_its_own_map_types(void) {
  int in[2] = {1, 2}, out[2] = {0};
  Job job = {in, 5, out, 2};
  for (int round = 0; round < 2; round++, in[1] += 10) {
#pragma omp target map(mapper(directed), tofrom: job)
    job.out[0] = job.out[1] = job.in[1]++;
    CHECK(in[1] == 2 + 10 * round && out[1] == in[1]);
    CHECK(job.in == in && job.out == out && job.unmapped == 5);
    CHECK(!present(&job.len) && !present(in) && !present(out));
  }
}

static void a_mapper_behind_a_pointer(int rows) {
  int cells[3][2] = {{0}};
  Vec row[3] = {{2, cells[0]}, {2, cells[1]}, {2, cells[2]}};
  Matrix m = {rows, row};
  for (int round = 1; round <= 2; round++) {
    for (int r = 0; r < rows; r++) cells[r][0] = round + r;
#pragma omp target data map(tofrom: m)
    {
#pragma omp target
      for (int r = 0; r < m.rows; r++) m.row[r].data[1] = m.row[r].data[0];
      CHECK(cells[0][1] == round - 1);
    }
    CHECK(m.row == row && !present(&m) && !present(row));
    for (int r = 0; r < rows; r++)
      CHECK(row[r].data == cells[r] && cells[r][1] == round + r && !present(cells[r]));
  }
}

static void members_with_mappers(void) {
  int a[1] = {1}, b[1] = {2};
  Pair pair = {3, {1, a}, {1, b}};
#pragma omp target map(to: pair.id, pair.left) map(tofrom: pair.right)
  pair.right.data[0] += pair.id + pair.left.data[0]++;
  CHECK(a[0] == 1 && b[0] == 6 && pair.right.data == b);
  CHECK(!present(&pair) && !present(a) && !present(b));
}

static void a_struct_without_a_mapper_of_its_own(void) {
  int a[1] = {1}, b[1] = {2};
  Pair pairs[2] = {{3, {1, a}, {1, b}}, {4, {1, b}, {1, a}}};
#pragma omp target data map(tofrom: pairs[0:2])
  {
#pragma omp target
    pairs[1].id += ++pairs[1].right.data[0];
    CHECK(a[0] == 1);
  }
  CHECK(a[0] == 2 && pairs[1].id == 6 && pairs[0].left.data == a);
  CHECK(!present(pairs) && !present(a) && !present(b));
}

static void mapped_beside_other_arguments(void) {
  int a[1] = {1}, b[1] = {2}, plain[2] = {3, 4}, factor = 10, *device = plain;
  Vec x = {1, a}, y = {1, b};
#pragma omp target data map(to: x) map(tofrom: plain) use_device_ptr(device)
  {
    CHECK(device == mapped(plain));
#pragma omp target map(to: x) map(tofrom: y) is_device_ptr(device)
    device[1] = y.data[0] += factor * x.data[0];
  }
  CHECK(b[0] == 12 && plain[1] == 12 && !present(&x) && !present(&y));
}

int main(void) {
  a_named_mapper_with_its_own_map_types();
  a_mapper_behind_a_pointer(1);
  a_mapper_behind_a_pointer(3);
  members_with_mappers();
  a_struct_without_a_mapper_of_its_own();
  mapped_beside_other_arguments();
}
