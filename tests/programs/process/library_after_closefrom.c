// A program that has closed all descriptors keeps the files that get their numbers, when a
// library's image is unloaded.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "check.h"

#ifdef LIBRARY
int increment(int x) {
#pragma omp target map(x)
  x++;
  return x;
}
#else
int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  int (*increment)(int) = (int (*)(int))dlsym(library, "increment");
  int x = increment(1), files[32];
  closefrom(3);
  for (int i = 0; i < 32; i++) files[i] = open("own.dat", O_CREAT | O_WRONLY | O_APPEND, 0644);
  CHECK(!dlclose(library));
#pragma omp target map(x)
  x++;
  CHECK(x == 3);
  for (int i = 0; i < 32; i++) CHECK(write(files[i], "x", 1) == 1);
  CHECK(lseek(files[0], 0, SEEK_END) == 32);
}
#endif
