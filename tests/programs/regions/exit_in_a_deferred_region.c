// SIMULATOR-ONLY: a GPU has no `exit`
// ENV: OMP_NUM_THREADS=2
// EXPECT: ^the last words$
// A deferred region may end the program.
#include "check.h"

int main(void) {
#pragma omp target parallel nowait
  if (omp_get_thread_num() == 1) {
    printf("the last words\n");
    exit(0);
  }
#pragma omp taskwait
  return 1;
}
