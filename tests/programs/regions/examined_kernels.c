// SIMULATOR-ONLY: it tests how the simulator calls kernels
// After many launches a kernel's code is examined, and one that is self-contained becomes a plain
// call. Each kernel gives the same answers before and after, however many arguments it takes.
#include "check.h"

enum { LAUNCHES = 110000 };

__attribute__((noinline)) static int on_device(void) { return omp_get_device_num(); }

int main(void) {
  long sum = 0, a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
  for (int i = 0; i < LAUNCHES; i++) {
#pragma omp target map(tofrom: sum)
    sum += 1;
#pragma omp target map(tofrom: sum)
    sum += a + 10 * b + 100 * c + 1000 * d;
#pragma omp target map(tofrom: sum)
    sum += a - b + c * d - e * f;
    int device = -1;
#pragma omp target map(from: device) device(1)
    device = on_device();
    CHECK(device == 1);
  }
  CHECK(sum == (1L + 4321 - 19) * LAUNCHES);
}
