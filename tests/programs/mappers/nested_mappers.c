// Nested mappers deep-copy 20000 structs (argv[1] overrides), which makes more map components
// than the 16-bit MEMBER_OF field counts. Values return, host pointers survive, all is unmapped.
#include "check.h"

enum { LEN = 3 };
typedef struct { int len; int *data; } Vec;
typedef struct { int id; Vec in, out; } Cell;
#pragma omp declare mapper(Vec v) map(v, v.data[0:v.len])
#pragma omp declare mapper(Cell c) map(c.id, c.in, c.out)

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 20000, dev = omp_get_default_device();
  Cell *cells = calloc(n, sizeof *cells);
  int *pool = calloc(n, 2 * LEN * sizeof *pool);
  for (int i = 0; i < n; i++) {
    int *p = pool + i * 2 * LEN;
    cells[i] = (Cell){i, {LEN, p}, {LEN, p + LEN}};
    for (int j = 0; j < LEN; j++) p[j] = i + j;
  }
  int shallow = 0;
  unsigned long lo = (unsigned long)pool, hi = (unsigned long)(pool + n * 2 * LEN);
  int separate = 0;
#pragma omp target data map(alloc: pool[0:1])
  separate = omp_get_mapped_ptr(pool, dev) != pool;
#pragma omp target map(tofrom: cells[0:n], shallow)
  for (int i = 0; i < n; i++) {
    unsigned long out = (unsigned long)cells[i].out.data;
    shallow += separate && lo <= out && out < hi;
    for (int j = 0; j < LEN; j++) cells[i].out.data[j] = 2 * cells[i].in.data[j] + cells[i].id;
  }
  CHECK(shallow == 0);
  for (int i = 0; i < n; i++) {
    int *p = pool + i * 2 * LEN;
    CHECK(cells[i].in.data == p && cells[i].out.data == p + LEN);
    for (int j = 0; j < LEN; j++) CHECK(p[LEN + j] == 2 * (i + j) + i);
    CHECK(!omp_target_is_present(p, dev) && !omp_target_is_present(p + LEN, dev));
  }
  CHECK(!omp_target_is_present(cells, dev));
  free(pool);
  free(cells);
}
