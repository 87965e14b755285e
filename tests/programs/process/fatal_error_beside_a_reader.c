// EXPECT: ^last words$
// FATAL: the specification requires error termination
// FLAGS: -fopenmp-version=51
// A fatal error flushes the program's output and ends it, whichever streams its threads hold.
#include "reader.h"

static void *hold_stdout(void *unused) { return flockfile(stdout), unused; }

int main(void) {
  int samples[8] = {0};
  pthread_t holder;
  puts("last words");
  start_reader();
  pthread_create(&holder, NULL, hold_stdout, NULL);
  pthread_join(holder, NULL);
#pragma omp target map(present, tofrom: samples)
  samples[0] = 1;
}
