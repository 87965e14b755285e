// Strided updates with inner offsets, contiguous runs, elements of any size and arrays of which
// only a part is mapped. Each is compared with the loops that its section stands for.
#include "sections.h"

typedef struct { char bytes[12]; } Triple;
static char chars[6][10];
static short shorts[40];
static double doubles[6][10];
static Triple triples[6][10];
static int deep[3][4][5][6];

#define MATRICES(...) MATRIX(chars, __VA_ARGS__); MATRIX(doubles, __VA_ARGS__); MATRIX(triples, __VA_ARGS__)

static void part_of_an_array_is_mapped(void) {
  int m[8][4] = {{0}};
#pragma omp target data map(to: m[3:3])
  {
#pragma omp target map(alloc: m[3:3])
    FOR(r, 3, 3, 1) FOR(c, 0, 4, 1) m[r][c] = 1;
#pragma omp target update from(m[3:3][1:2])
  }
  FOR(r, 0, 8, 1) FOR(c, 0, 4, 1) CHECK(m[r][c] == (r >= 3 && r < 6 && (c == 1 || c == 2)));
#pragma omp target update from(m[0:3][0:2])
  CHECK(m[0][0] == 0);
}

int main(void) {
  short *pointer = shorts;
#pragma omp target data map(alloc: chars, shorts, doubles, triples, deep)
  {
    BOTH_WAYS(shorts, shorts[1:13:3], FOR(i, 1, 13, 3), shorts[i]);
    BOTH_WAYS(shorts, shorts[39:1:5], FOR(i, 39, 1, 5), shorts[i]);
    BOTH_WAYS(shorts, pointer[7:4:6], FOR(i, 7, 4, 6), shorts[i]);
    MATRICES(0, 6, 1, 9, 1, 1);
    MATRICES(1, 4, 1, 2, 5, 1);
    MATRICES(2, 3, 1, 1, 3, 4);
    MATRICES(0, 3, 2, 0, 10, 1);
    MATRICES(0, 2, 4, 3, 4, 1);
    BOTH_WAYS(deep, deep[1:2][1:2][0:5][0:6], FOR(a, 1, 2, 1) FOR(b, 1, 2, 1), deep[a][b]);
    BOTH_WAYS(deep, deep[1:2][2:2][1:3][2:3],
              FOR(a, 1, 2, 1) FOR(b, 2, 2, 1) FOR(c, 1, 3, 1) FOR(d, 2, 3, 1), deep[a][b][c][d]);
    BOTH_WAYS(deep, deep[0:3][2][0:5][4], FOR(a, 0, 3, 1) FOR(c, 0, 5, 1), deep[a][2][c][4]);
  }
  part_of_an_array_is_mapped();
}
