// SIMULATOR-ONLY: LLVM's device runtime takes every task for a final one
// A region that the simulator moves to a thread of its own leaves libomp's helper threads running.
// libomp ends them when any initial thread ends.
#include <unistd.h>

#include "check.h"

static int count;

static void add_one(void) {
#pragma omp target nowait map(count)
  count++;
#pragma omp taskwait
}

int main(void) {
  alarm(30);
  for (int round = 0; round < 3; round++) {
    add_one();
#pragma omp parallel num_threads(1)
#pragma omp task final(1)
#pragma omp target map(count)
    count += !omp_in_final();
  }
  CHECK(count == 6);
}
