// A `target data` ends on the device where it began. `exit data` goes to the default of its time.
#include "check.h"

static void nest(int device) {
  if (device == omp_get_num_devices()) return;
  int result = 0, input = 7;
  omp_set_default_device(device);
#pragma omp target data map(from: result)
#pragma omp target data map(to: input)
  {
    nest(device + 1);
#pragma omp target device(device) map(alloc: result, input)
    result = input + device;
  }
  CHECK(result == 7 + device && !omp_target_is_present(&input, device));
}

static int scratch;

__attribute__((noinline)) static void enter(int device) {
  omp_set_default_device(device);
#pragma omp target enter data map(alloc: scratch)
}

__attribute__((noinline)) static void leave(int device) {
  omp_set_default_device(device);
#pragma omp target exit data map(release: scratch)
}

int main(void) {
  nest(0);
  enter(0), enter(1), leave(0);
  CHECK(!omp_target_is_present(&scratch, 0) && omp_target_is_present(&scratch, 1));
}
