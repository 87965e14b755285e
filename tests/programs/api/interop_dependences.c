// SIMULATOR-ONLY: it expects a device with no driver
// The simulator has no driver to hand over, but each interop construct waits for its dependences.
#include <string.h>
#include <unistd.h>

#include "check.h"

static void slowly_increment(int *x) {
#pragma omp target nowait depend(inout : x[0]) map(x[0 : 1])
  {
    usleep(20000);
    ++*x;
  }
}

int main(void) {
  int x = 0, code = 0;
  omp_interop_t object = &x;
  slowly_increment(&x);
#pragma omp interop init(targetsync : object) depend(in : x)
  CHECK(x == 1 && object == omp_interop_none);
  slowly_increment(&x);
#pragma omp interop use(object) depend(in : x)
  CHECK(x == 2);
  slowly_increment(&x);
#pragma omp interop destroy(object) depend(out : x)
  CHECK(x == 3);
  CHECK(!omp_get_interop_int(object, omp_ipr_fr_id, &code) && code == omp_irc_empty);
  CHECK(strstr(omp_get_interop_rc_desc(object, code), "omp_interop_none"));
}
