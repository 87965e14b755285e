// What fits the device without the pool fits with it, though an idle block is larger than needed.
// ENV: LIGHTER_SIM_MEMORY=64M
#include "check.h"

enum { MB = 1 << 20 };

static void use_briefly(long size) {
  char *a = calloc(size, 1);
#pragma omp target map(a[:size])
  a[size - 1] = 1;
  CHECK(a[size - 1] == 1);
  free(a);
}

int main(void) {
  char *b = calloc(8, MB);
  use_briefly(14 * MB);
#pragma omp target data map(to: b[:8 * MB])
  use_briefly(55 * MB);

  use_briefly(14 * MB);
  CHECK(omp_target_alloc(8 * MB, omp_get_default_device()));
  use_briefly(55 * MB);
}
