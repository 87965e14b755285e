// A third of a million structs, whose targets lie in no order, make a million components.
#include "check.h"

typedef struct { int len, *data; } Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0:v.len])
enum { N = 340000, STEP = 7919 };

int main(void) {
  Vec *vecs = malloc(N * sizeof *vecs);
  int *cells = calloc(N, sizeof *cells);
  for (long i = 0; i < N; i++) vecs[i] = (Vec){1, cells + i * STEP % N};
  unsigned long host = (unsigned long)cells;
#pragma omp target map(tofrom: vecs[0:N])
  for (int i = 0; i < N; i++)
    if ((unsigned long)vecs[i].data - host >= N * sizeof(int)) vecs[i].data[0] = i + 1;
  for (long i = 0; i < N; i++) {
    CHECK(vecs[i].data == cells + i * STEP % N && vecs[i].data[0] == i + 1);
    CHECK(!present(vecs + i) && !present(cells + i));
  }
}
