// An inline variable that a program and its library both declare for the device is one variable.
// FLAGS: -rdynamic -std=c++17
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "check.h"
#include "nap.h"

#pragma omp begin declare target
inline int shared[3];
#pragma omp end declare target

#define ADD(name)                                                                                  \
  extern "C" int name(int amount) {                                                                \
    int seen;                                                                                      \
    PRAGMA(omp target map(from: seen))                                                             \
    PRAGMA(omp atomic capture)                                                                     \
    seen = shared[0] += amount;                                                                    \
    return seen;                                                                                   \
  }

#ifdef LIBRARY
ADD(add_in_library)

extern "C" void write_both_ways(int *alias) {
#pragma omp target map(always, tofrom: shared)
  alias[1] = shared[0], shared[2] = 9;
}
#else
ADD(add_in_program)

// Kernels of the program overlap without a break, and the library's still gets its turn.
static void add_while_the_program_is_busy(int (*add_in_library)(int)) {
  std::atomic<bool> done = false;
  std::thread threads[4];
  for (auto &thread : threads)
    thread = std::thread([&] {
      while (!done) {
#pragma omp target
        nap(20000);
      }
    }), nap(5000);
  alarm(20);
  CHECK(add_in_library(0) == 5);
  done = true, alarm(0);
  for (auto &thread : threads) thread.join();
}

int main(int argc, char **argv) {
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library);
    auto add_in_library = (int (*)(int))dlsym(library, "add_in_library");
    shared[0] = 5;
#pragma omp target update to(shared)
    CHECK(add_in_library(1) == 6 && add_in_program(1) == 7 && add_in_library(1) == 8);
    CHECK(PEEK(shared[0]) == 8 && shared[0] == 5);

    ((void (*)(int *))dlsym(library, "write_both_ways"))(shared);
    CHECK(shared[1] == 5 && shared[2] == 9);

    add_while_the_program_is_busy(add_in_library);

    std::thread threads[4];
    for (int t = 0; t < 4; t++)
      threads[t] = std::thread([=] {
        for (int i = 0; i < 500; i++) (t % 2 ? add_in_library : add_in_program)(1);
      });
    for (auto &thread : threads) thread.join();
    CHECK(!dlclose(library) && add_in_program(0) == 2005);
  }
}
#endif
