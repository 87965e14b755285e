// Children forked before and after the parent's first offload can offload and exit normally, and
// the parent's mapping is undisturbed. OpenMP says nothing about fork: a robustness check.
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void offload_in_child(int n) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(2);
    int square = 0;
#pragma omp target map(from: square)
    square = n * n;
    exit(square != n * n);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  if (status) fprintf(stderr, "child %d: wait status %#x\n", n, status);
  CHECK(status == 0);
}

int main(void) {
  int kept[1] = {0};
  offload_in_child(1);
#pragma omp target data map(tofrom: kept)
  for (int n = 2; n < 10; n++) {
#pragma omp target
    kept[0] += n;
    offload_in_child(n);
  }
  CHECK(kept[0] == 44);
}
