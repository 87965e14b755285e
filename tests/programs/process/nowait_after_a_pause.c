// A hard pause ends libomp's helper threads, and `nowait` works without them.
// ENV: PAUSE=all
// ENV: PAUSE=host
// ENV: PAUSE=all KMP_CONSISTENCY_CHECK=all
#include <string.h>
#include <unistd.h>

#include "check.h"

static int count;

// The compiler keeps a thread's number for a whole function, and a pause makes it void.
__attribute__((noinline)) static void add_one(void) {
#pragma omp target teams distribute parallel for nowait reduction(+: count)
  for (int i = 0; i < 2; i++) count += i;
#pragma omp taskwait
}

int main(void) {
  alarm(30);
  add_one();
  if (!strcmp(getenv("PAUSE"), "all")) CHECK(!omp_pause_resource_all(omp_pause_hard));
  else CHECK(!omp_pause_resource(omp_pause_hard, omp_get_initial_device()));
  add_one();
  CHECK(count == 2);
}
