// A million map/unmap cycles at changing addresses and sizes, some with a kernel and an attached
// pointer, grow the resident set by less than 4 MiB after warm-up.
#include "resident.h"

enum { CYCLES = 1000000, WARM_UP = 50000, SPAN = 1 << 18, MAX_LEN = 200 };
static int pool[SPAN + MAX_LEN];

int main(void) {
  long before = 0;
  for (int i = 0; i < SPAN + MAX_LEN; i++) pool[i] = i;
  for (int c = 0; c < CYCLES; c++) {
    if (c == WARM_UP) before = resident_bytes();
    int *p = pool + c % SPAN, n = 1 + c % MAX_LEN, got = -1;
    if (c % 7) {
#pragma omp target enter data map(to: p[0:n])
#pragma omp target exit data map(from: p[0:n])
      continue;
    }
    struct { int n, *data; } view = {n, p};
#pragma omp target map(to: view, view.data[0:n]) map(from: got)
    got = view.data[view.n - 1];
    CHECK(got == c % SPAN + n - 1);
  }
  long growth = (resident_bytes() - before) / 1024;
  printf("growth %ld KiB\n", growth);
  CHECK(growth < 4096);
}
