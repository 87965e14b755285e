// A worker reaches the process's first `taskwait` while the thread that waits for it is in `dlopen`,
// and so holds the dynamic loader's lock.
#include <dlfcn.h>
#include <unistd.h>

#include "check.h"

#ifdef LIBRARY
__attribute__((constructor)) static void at_opening(void) {
  int done = 0;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) {
#pragma omp task shared(done)
    done = 1;
#pragma omp taskwait
    CHECK(done);
  }
#pragma omp target map(done)
  done++;
  CHECK(done == 2);
}
#else
int main(int argc, char **argv) {
  alarm(30);
  CHECK(argc == 2 && dlopen(argv[1], RTLD_NOW));
}
#endif
