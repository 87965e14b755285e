// A bare kernel runs.
// FLAGS: -fopenmp-extensions
#include "check.h"

int main(void) {
  int ran = 0;
#pragma omp target teams ompx_bare num_teams(1) thread_limit(1) map(ran)
  ran++;
  CHECK(ran == 1);
}
