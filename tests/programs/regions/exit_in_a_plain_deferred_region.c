// SIMULATOR-ONLY: a GPU has no `exit`
// EXPECT: ^the last words$
// A deferred region may end the program, although its image calls no OpenMP routine.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
#pragma omp target nowait
  {
    printf("the last words\n");
    exit(0);
  }
#pragma omp taskwait
  return 1;
}
