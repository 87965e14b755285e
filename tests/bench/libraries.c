// Opens libraries that offload, and launches once in each as it comes.
//   libraries keep|close PATH...
#include <dlfcn.h>
#include <string.h>

#include "check.h"

#ifdef LIBRARY
static long calls;
#pragma omp declare target enter(calls)

long call(void) {
  long seen = 0;
#pragma omp target map(from: seen)
  seen = ++calls;
  return seen;
}
#else
int main(int argc, char **argv) {
#pragma omp target
  {}
  for (int i = 2; i < argc; i++) {
    void *library = dlopen(argv[i], RTLD_NOW);
    CHECK(library);
    long (*call)(void) = dlsym(library, "call");
    CHECK(call() == 1);
    if (!strcmp(argv[1], "close")) dlclose(library);
  }
}
#endif
