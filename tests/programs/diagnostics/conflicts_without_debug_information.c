// FLAGS: -g0
// FATAL: offload is mandatory
// EXPECT: omp_target_associate_ptr: a block \(8 bytes.*is mapped already, in .*from omp_target_associate_ptr\)\.$
// EXPECT: omp_target_disassociate_ptr: .*'global' \(16 bytes.*a 'declare target' variable\), and no
// EXPECT: On device 0: a block \(32 bytes.* overlaps a block \(16 bytes, host \w+ to \w+\) without
// EXPECT: Compile with -g or -gline-tables-only\.\nomptarget fatal error 1:
// REJECT: unknown
#include "check.h"

int global[4];
#pragma omp declare target(global)

int main(void) {
  static int a[8], b[2];
  char *block = omp_target_alloc(16, 0);
  CHECK(!omp_target_associate_ptr(b, block, 8, 0, 0) && omp_target_associate_ptr(b, block, 8, 8, 0));
  CHECK(omp_target_disassociate_ptr(global, 0));
#pragma omp target enter data map(to: a[0:4])
#pragma omp target enter data map(to: a[0:8])
}
