// However a pointer to an indirect function reaches a kernel, it leads to the device's version.
// FLAGS: -fopenmp-version=52
#include "check.h"

int calls;
#pragma omp declare target enter(calls)
void count(void) { calls++; }
void count_twice(void) { calls += 2; }
#pragma omp declare target enter(count, count_twice) indirect

#define CALL_WITH(clause)                                                                          \
  do {                                                                                             \
    int before = PEEK(calls);                                                                      \
    PRAGMA(omp target clause) action();                                                            \
    CHECK(PEEK(calls) == before + amount && calls == 0 && action == given);                        \
  } while (0)

static void call_in_every_way(void (*given)(void), int amount) {
  void (*action)(void) = given;
  CALL_WITH();
  CALL_WITH(firstprivate(action));
  CALL_WITH(defaultmap(firstprivate: pointer));
  CALL_WITH(map(to: action));
}

static void integers_stay_as_they_are(void) {
  unsigned long named = (unsigned long)count, unnamed = named, seen[2];
#pragma omp target firstprivate(named) map(from: seen)
  seen[0] = named, seen[1] = unnamed;
  CHECK(seen[0] == named && seen[1] == named);
}

int main(void) {
  for (int device = 0; device < 2; device++) {
    omp_set_default_device(device);
    call_in_every_way(count, 1);
    call_in_every_way(count_twice, 2);
    integers_stay_as_they_are();
  }
}
