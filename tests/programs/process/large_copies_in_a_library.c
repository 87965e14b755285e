// A library's constructor and destructor may copy enough for the copy to be shared among threads.
#include <dlfcn.h>

#include "check.h"

#ifdef LIBRARY
enum { N = 40 << 20 };

static void copy(void) {
  char *bytes = calloc(N, 1);
#pragma omp target map(bytes[0:N])
  bytes[N - 1]++;
  CHECK(bytes[N - 1] == 1);
  free(bytes);
}

__attribute__((constructor)) static void opening(void) { copy(); }
__attribute__((destructor)) static void closing(void) { copy(); }
#else
int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  CHECK(library && !dlclose(library));
}
#endif
