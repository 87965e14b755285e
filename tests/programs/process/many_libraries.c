// More libraries may offload than the process may have open files, and most descriptors stay free.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "check.h"

#ifdef LIBRARY
int calls;
#pragma omp declare target(calls)

int count(void) {
  int result;
#pragma omp target map(from: result)
  result = ++calls;
  return result;
}
#else
enum { LIBRARIES = 150, DESCRIPTORS = 64 };

static void *open_copy(const char *original, int number) {
  char path[32];
  sprintf(path, "./copy%d.so", number);
  int from = open(original, O_RDONLY), to = creat(path, 0700);
  CHECK(sendfile(to, from, NULL, 1 << 30) > 0 && !close(from) && !close(to));
  return dlopen(path, RTLD_NOW);
}

int main(int argc, char **argv) {
  CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}));
  for (int i = 0; i < LIBRARIES; i++) {
    void *library = open_copy(argv[1], i);
    CHECK(library && ((int (*)(void))dlsym(library, "count"))() == 1);
  }
  for (int i = 0; i < DESCRIPTORS * 3 / 4; i++) CHECK(dup(0) >= 0);
}
#endif
