// A program that has launched one kernel is under 8 MB resident.
#include "resident.h"

int main(void) {
  int x = 0;
#pragma omp target map(tofrom: x)
  x++;
  printf("%ld bytes resident\n", resident_bytes());
  fflush(stdout);
  CHECK(x == 1 && resident_bytes() < 8000000);
}
