// Deferred work is done inside `dlopen`, and in the child of a process that has deferred some.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { N = 1 << 15 };

static void defer_some_work(void) {
  int *a = calloc(N, sizeof *a), *copy = calloc(N, sizeof *a), host = omp_get_initial_device();
#pragma omp target enter data nowait map(to: a[:N]) depend(out: a[0])
#pragma omp target teams distribute parallel for nowait map(a[:N]) depend(inout: a[0])
  for (int i = 0; i < N; i++) a[i] = i;
#pragma omp taskwait
  CHECK(!omp_target_memcpy_async(copy, mapped(a), N * sizeof *a, 0, 0, host, 0, 0, NULL));
#pragma omp taskwait
#pragma omp target exit data map(release: a[:N])
  CHECK(a[N - 1] == 0 && copy[N - 1] == N - 1);
}

#ifdef LIBRARY
__attribute__((constructor)) static void at_opening(void) { defer_some_work(); }
#else
int main(int argc, char **argv) {
  alarm(30);
  CHECK(dlopen(argv[1], RTLD_NOW));
  defer_some_work();
  pid_t child = fork();
  if (child == 0) {
    alarm(30);
    defer_some_work();
    _exit(0);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
#endif
