// REJECT: FREED
// EXPECT: omp_target_free
// omp_target_free is given memory from malloc.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int *volatile samples = malloc(64);
  omp_target_free(samples, 0);
  int *volatile next = malloc(64);
  printf("survived, host block %s\n", next == samples ? "was FREED" : "untouched");
}
