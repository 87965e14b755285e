// Two libraries declare the program's inline variable for the device. It keeps its value there when
// the first is closed, and is unmapped with the second.
// FLAGS: -rdynamic -std=c++17
#include <dlfcn.h>

#include <filesystem>

#include "check.h"

#ifdef LIBRARY
#pragma omp begin declare target
inline int total;
#pragma omp end declare target

extern "C" int add(int amount) {
  int seen;
#pragma omp target map(from: seen)
  seen = total += amount;
  return seen;
}
#else
inline int total;

static int add(void *library, int amount) { return ((int (*)(int))dlsym(library, "add"))(amount); }

int main(int argc, char **argv) {
  std::filesystem::copy_file(argv[1], "copy.so");
  void *first = dlopen(argv[1], RTLD_NOW), *second = dlopen("./copy.so", RTLD_NOW);
  CHECK(first && second && add(first, 1) == 1 && add(second, 2) == 3 && add(first, 3) == 6);
  CHECK(!dlclose(first) && add(second, 4) == 10 && PEEK(total) == 10);
  CHECK(!dlclose(second) && !present(&total) && total == 0);
}
#endif
