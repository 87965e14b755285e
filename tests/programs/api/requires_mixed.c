// A library without the program's `requires unified_shared_memory` works, after a warning.
// EXPECT: the program requires unified_shared_memory, but .*library.so does not
#include <dlfcn.h>

#include "check.h"

#ifdef LIBRARY
int twice(int x) {
#pragma omp target map(x)
  x *= 2;
  return x;
}
#else
#pragma omp requires unified_shared_memory

int main(int count, char **arguments) {
  int x = 1;
#pragma omp target map(to : x)
  x++;
  int (*twice)(int) = dlsym(dlopen(arguments[1], RTLD_NOW), "twice");
  CHECK(twice(x) == 4);
}
#endif
