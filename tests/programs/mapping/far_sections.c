// A pointer finds a section that starts many megabytes after it, among others that do.
#include "check.h"

enum { MEGABYTE = 1 << 20, SECTIONS = 8 };

int main(void) {
  char *p = calloc(100, MEGABYTE);
  for (long k = SECTIONS; k > 0; k--) {
    long at = 11 * k * MEGABYTE;
#pragma omp target enter data map(to: p[at:4])
#pragma omp target
    p[at] = k;
    CHECK(p[at] == 0);
  }
  for (long k = 1; k <= SECTIONS; k++) {
    long at = 11 * k * MEGABYTE;
#pragma omp target exit data map(from: p[at:4])
    CHECK(p[at] == k);
  }
  free(p);
}
