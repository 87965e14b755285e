// Build twice: with -DLIBRARY -shared -fPIC, and as a program taking the library path as argv[1].
// Over 50 dlopen/dlclose cycles each load gets freshly initialised device globals, and the
// program's own kernels and mappings keep working.
#include <dlfcn.h>

#include "check.h"

#ifdef LIBRARY
static int counter = 100;
#pragma omp declare target to(counter)

int library_add(int amount, int dev) {
  int result = 0;
#pragma omp target map(from: result) device(dev)
  result = counter += amount;
  return result;
}
#else
enum { CYCLES = 50 };

int main(int argc, char **argv) {
  int devices = omp_get_num_devices(), own[1] = {0};
  CHECK(argc == 2 && devices > 0);
#pragma omp target data map(tofrom: own)
  for (int c = 1; c <= CYCLES; c++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library);
    int (*add)(int, int) = (int (*)(int, int))dlsym(library, "library_add");
    CHECK(add);
    for (int d = 0; d < devices; d++) {
      int first = add(c, d), second = add(1, d);
      if (first != 100 + c) fprintf(stderr, "cycle %d, device %d: got %d\n", c, d, first);
      CHECK(first == 100 + c && second == 101 + c);
    }
    CHECK(!dlclose(library));
    CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
#pragma omp target
    own[0]++;
  }
  CHECK(own[0] == CYCLES);
}
#endif
