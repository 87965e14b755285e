// A `taskwait` passes through the runtime, and a tool still learns its place in the program.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"
#include "tool.h"

static _Atomic int waits;

static void on_sync(ompt_sync_region_t kind, ompt_scope_endpoint_t end, ompt_data_t *parallel,
                    ompt_data_t *task, const void *return_address) {
  if (kind != ompt_sync_region_taskwait || end != ompt_scope_begin) return;
  Dl_info at, self;
  CHECK(dladdr(return_address, &at) && dladdr((void *)on_sync, &self));
  CHECK(at.dli_fbase == self.dli_fbase);
  waits++;
}

static int start(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  SET(sync_region, on_sync);
  return 1;
}

int main(void) {
  int x = 0;
#pragma omp target map(tofrom: x) nowait
  x = 1;
#pragma omp taskwait
  CHECK(x == 1 && waits == 1);
}
