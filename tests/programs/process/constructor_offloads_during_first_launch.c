// One thread's first launch loads its image, which waits for the dynamic loader's lock. Another
// holds that lock in dlopen, and its library's constructor offloads.
// FLAGS: -rdynamic
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

#ifdef LIBRARY
extern atomic_int opening;

// This runs before the library registers its image.
__attribute__((constructor(100))) static void linger(void) {
  opening = 1;
  usleep(200000);
}

__attribute__((constructor)) static void offload(void) {
  int x = 1;
#pragma omp target map(x)
  x++;
  CHECK(x == 2);
}
#else
atomic_int opening;

static void *open_library(void *path) { return dlopen(path, RTLD_NOW); }

int main(int argc, char **argv) {
  int y = 0;
  pthread_t thread;
  void *library;
#pragma omp target enter data map(to: y)
  CHECK(argc == 2 && !pthread_create(&thread, NULL, open_library, argv[1]));
  while (!opening) usleep(1000);
#pragma omp target map(always, from: y)
  y++;
  CHECK(!pthread_join(thread, &library) && library && y == 1);
#pragma omp target exit data map(delete: y)
}
#endif
