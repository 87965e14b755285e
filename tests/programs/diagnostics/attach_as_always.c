// ENV: LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS=TRUE
// With this setting, a pointer is attached although neither it nor its target is new.
#include "check.h"

int main(void) {
  static int storage[4], *pointer = storage;
#pragma omp target enter data map(to: storage, pointer)
#pragma omp target enter data map(to: pointer[0:4])
  CHECK(PEEK(pointer) == mapped(storage));
}
