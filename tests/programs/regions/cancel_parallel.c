// SIMULATOR-ONLY: LLVM's device runtime cancels nothing
// A cancelled `parallel` ends, whether or not its other threads meet a barrier afterwards.
// ENV: OMP_CANCELLATION=true
#include <unistd.h>

#include "check.h"

enum { THREADS = 4 };

static void with_no_barrier(int canceller) {
  int finished = 0;
#pragma omp target map(finished)
#pragma omp parallel num_threads(THREADS)
  {
#pragma omp cancel parallel if(omp_get_thread_num() == canceller)
#pragma omp atomic
    finished++;
  }
  CHECK(canceller < THREADS ? finished < THREADS : finished == THREADS);
}

// The canceller decides only after the others have passed their last cancellation point.
static void after_the_others(void) {
  int finished = 0;
#pragma omp target map(finished)
#pragma omp parallel num_threads(THREADS)
  {
    if (omp_get_thread_num() == 1) {
      while (__atomic_load_n(&finished, __ATOMIC_RELAXED) < THREADS - 1) usleep(100);
#pragma omp cancel parallel
    }
#pragma omp atomic
    finished++;
  }
  CHECK(finished == THREADS - 1);
}

static void with_a_barrier(void) {
  int finished = 0;
#pragma omp target map(finished)
#pragma omp parallel num_threads(THREADS)
  {
    if (omp_get_thread_num() == 1) {
#pragma omp cancel parallel
    }
#pragma omp barrier
#pragma omp atomic
    finished++;
  }
  CHECK(finished == 0);
}

static void of_a_loop_only(void) {
  int finished = 0;
#pragma omp target map(finished)
#pragma omp parallel num_threads(THREADS)
  {
#pragma omp for
    for (int i = 0; i < 100; i++) {
#pragma omp cancel for
    }
#pragma omp atomic
    finished++;
  }
  CHECK(finished == THREADS);
}

int main(void) {
  alarm(30);
  for (int round = 0; round <= THREADS; round++)
    after_the_others(), with_no_barrier(round), with_a_barrier(), of_a_loop_only();
}
