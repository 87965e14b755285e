// ENV: LIGHTER_SIM_MEMORY=1M
// FATAL: offload is mandatory
// EXPECT: (?i)out of (device )?memory
// EXPECT: \b2000000\b
// EXPECT: large
// EXPECT: ^table as it was$
// A construct that runs out of memory undoes its other items before it ends the program.
#include <signal.h>

#include "check.h"

static int old = 1, fresh = 2;
static char large[2000000];

static void aborted(int signal) {
  CHECK(!present(&fresh) && !present(large) && PEEK(old) == 1);
#pragma omp target exit data map(release: old)
  CHECK(!present(&old));
  fputs("table as it was\n", stderr);
}

int main(void) {
  signal(SIGABRT, aborted);
#pragma omp target enter data map(to: old)
  old = 5;
#pragma omp target enter data map(always, to: old, fresh, large) // HERE
}
