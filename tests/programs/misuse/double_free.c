// REJECT: ALIAS
// EXPECT: omp_target_free
// Device memory is freed twice. Later allocations show whether the allocator was corrupted.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  void *p = omp_target_alloc(64, 0);
  omp_target_free(p, 0);
  omp_target_free(p, 0);
  void *a = omp_target_alloc(64, 0), *b = omp_target_alloc(64, 0);
  printf("survived, next two allocations %s\n", a == b ? "ALIAS" : "differ");
}
