// FATAL: offload is mandatory
// EXPECT: explicit extension not allowed
// EXPECT: ^table as it was$
// A section that spans two mappings fails, and the other items of its construct are undone.
#include <signal.h>

#include "check.h"

static int before[4], samples[16], after[4];

static void aborted(int signal) {
  CHECK(!present(before) && !present(after) && !present(samples + 5));
#pragma omp target exit data map(release: samples[0:4])
  CHECK(!present(samples) && present(samples + 8));
  fputs("table as it was\n", stderr);
}

int main(void) {
  int *inside = samples;
  signal(SIGABRT, aborted);
#pragma omp target enter data map(to: samples[0:4])
#pragma omp target enter data map(to: samples[8:4])
#pragma omp target enter data map(to: before, inside[0:2], samples[2:8], after) // HERE
}
