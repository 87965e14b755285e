// One thread's first construct loads the program's image, which waits for the dynamic loader's
// lock. Another holds that lock in dlopen, and its library's constructor needs the same image.
// The first run starts the race with the runtime's very first call, and the second on a new device.
// FLAGS: -rdynamic
// ENV: WARM=0
// ENV: WARM=1
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

#ifdef LIBRARY
extern atomic_int opening;
void count(void);

__attribute__((constructor)) static void offload(void) {
  opening = 1;
  usleep(200000);
  count();
}
#else
atomic_int opening;
int total;
#pragma omp declare target(total)

void count(void) {
#pragma omp target
#pragma omp atomic
  total++;
}

static void *open_library(void *path) { return dlopen(path, RTLD_NOW); }

int main(int argc, char **argv) {
  pthread_t thread;
  void *library;
  omp_get_max_threads();
  if (atoi(getenv("WARM"))) {
#pragma omp target device(1)
    total++;
    omp_target_is_present(&total, 1);
  }
  CHECK(argc == 2 && !pthread_create(&thread, NULL, open_library, argv[1]));
  while (!opening) usleep(1000);
  count();
  CHECK(!pthread_join(thread, &library) && library && PEEK(total) == 2);
}
#endif
