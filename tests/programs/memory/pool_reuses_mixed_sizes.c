// Allocating and freeing one small block at a time, in many sizes, does not grow the process
// by more than 8 MiB (a quality bound, not a rule of the specification).
#include "resident.h"

static char src[8192];
int main(void) {
  char *p = src;
#pragma omp target map(to: p[0:1])
  p[0]++;
  long before = resident_bytes();
  for (int n = 1; n <= 8192; n++) {
#pragma omp target enter data map(to: p[0:n])
#pragma omp target exit data map(delete: p[0:n])
  }
  long grown = (resident_bytes() - before) / 1024;
  printf("grew %ld KiB\n", grown);
  return grown > 8192;
}
