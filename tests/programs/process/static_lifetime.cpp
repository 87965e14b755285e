// Offload works before and after main: in a static constructor, an atexit handler and a static
// destructor, with a mapping that lives from the first to the last.
#include "check.h"

static int stage;

struct Counter {
  int *cell = new int(1);
  Counter() {
    int *p = cell;
#pragma omp target enter data map(to: p[0:1])
    append(2);
  }
  void append(int digit) {
    int *p = cell;
#pragma omp target map(present, alloc: p[0:1])
    *p = *p * 10 + digit;
    stage++;
  }
  ~Counter() {
    int *p = cell;
    append(5);
#pragma omp target exit data map(from: p[0:1])
    CHECK(*p == 12345 && stage == 4);
    delete p;
  }
};
static Counter counter;

int main() {
  counter.append(3);
  atexit([] { counter.append(4); });
}
