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

static int left, right;

__attribute__((noinline)) static void write_in_a_region(int device) {
  omp_set_default_device(device);
#pragma omp target data map(from: left, right)
#pragma omp target map(alloc: left, right)
  left = right = 10 + device;
}

__attribute__((noinline)) static void fetch(int device) {
  omp_set_default_device(device);
#pragma omp target exit data map(from: left, right)
}

__attribute__((noinline)) static void call_at(int depth, void (*function)(int), int device) {
  volatile char *padding = __builtin_alloca(depth + 1);
  function(device);
  padding[0] = 0;
}

// At some depth, `exit data` has the very arrays of a region that has ended on another device.
static void exit_after_a_region(int depth, int first, int second) {
  for (int device = 0; device < 2; device++) {
#pragma omp target enter data map(alloc: left, right) device(device)
  }
  call_at(256, write_in_a_region, first), call_at(256, write_in_a_region, second);
  call_at(depth, fetch, first);
  CHECK(left == 10 + first);
  fetch(second);
  CHECK(right == 10 + second);
}

int main(void) {
  for (int depth = 0; depth < 512; depth += 16) exit_after_a_region(depth, 1, 0), exit_after_a_region(depth, 0, 1);
  nest(0);
  enter(0), enter(1), leave(0);
  CHECK(!omp_target_is_present(&scratch, 0) && omp_target_is_present(&scratch, 1));
}
