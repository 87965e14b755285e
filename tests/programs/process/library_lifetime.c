// A library offloads while it is loaded and unloaded. Its globals go with it, what it mapped of the
// program's data stays, and no descriptor is lost on the way.
#include <dlfcn.h>
#include <unistd.h>

#include "check.h"

#ifdef LIBRARY
int library_global = 5;
#pragma omp declare target to(library_global)
static int *adopted;

__attribute__((constructor)) static void loaded(void) {
#pragma omp target
  library_global++;
}

void adopt(int *p) {
  adopted = p;
#pragma omp target enter data map(to: p[0:1])
}

__attribute__((destructor)) static void unloaded(void) {
  int *p = adopted;
#pragma omp target map(present, alloc: p[0:1])
  *p += library_global;
}
#else
static int lowest_free_descriptor(void) {
  int descriptor = dup(0);
  close(descriptor);
  return descriptor;
}

int main(int argc, char **argv) {
  int descriptor = 0;
  for (int cycle = 0; cycle < 20; cycle++) {
    int x = cycle;
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library);
    int *global = dlsym(library, "library_global");
    CHECK(*global == 5 && PEEK(*global) == 6);
    ((void (*)(int *))dlsym(library, "adopt"))(&x);
    CHECK(!dlclose(library) && !present(global));
#pragma omp target map(present, alloc: x)
    x *= 2;
#pragma omp target exit data map(from: x)
    CHECK(x == 2 * (cycle + 6));
    if (cycle == 1) descriptor = lowest_free_descriptor();
  }
  CHECK(lowest_free_descriptor() == descriptor);
}
#endif
