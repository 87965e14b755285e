// SIMULATOR-ONLY: it tests how the runtime waits for libomp's helper threads
// A thread gives way to the helpers before a `taskwait`, but not for ever: a deferred region may
// need a task that only this thread can run, or may be no child of the task that waits.
#include "check.h"

int main(void) {
  int x = 0;
  for (int i = 0; i < 20; i++) {
#pragma omp target nowait depend(inout: x) map(tofrom: x)
    x += 1;
#pragma omp task depend(inout: x) shared(x)
    x += 10;
#pragma omp target nowait depend(inout: x) map(tofrom: x)
    x += 100;
#pragma omp taskwait
    CHECK(x == 111 * (i + 1));
  }

  _Atomic int *go = omp_target_alloc(sizeof *go, omp_get_default_device());
  *go = 0;
#pragma omp target nowait is_device_ptr(go)
  while (!*go) {}
#pragma omp task if (0)
  {
#pragma omp taskwait
    *go = 1;
  }
#pragma omp taskwait
  omp_target_free(go, omp_get_default_device());
}
