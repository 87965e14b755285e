// LLVM's allocators and locks, called directly and through libomp.
#include "check.h"
#include "lighter.h"

static int incremented(int *p, int device) {
  int result;
#pragma omp target is_device_ptr(p) map(from : result) device(device)
  result = ++*p;
  return result;
}

static void both_sides_use(int *p, int device) {
  CHECK(p && omp_target_is_accessible(p, 4, device));
  *p = 4;
  CHECK(incremented(p, device) == 5 && *p == 5);
}

static void direct(int device) {
  int *pinned = llvm_omp_target_alloc_host(64, device), *shared = llvm_omp_target_alloc_shared(64, device);
  both_sides_use(pinned, device);
  both_sides_use(shared, device);
  llvm_omp_target_free_host(pinned, device);
  llvm_omp_target_free_shared(shared, device);
  omp_target_free(llvm_omp_target_alloc_shared(64, device), device);

  int *own = llvm_omp_target_alloc_device(4, device);
  CHECK(omp_target_memset(own, 0, 4, device) && incremented(own, device) == 1);
  llvm_omp_target_free_device(own, device);
  CHECK(!llvm_omp_target_alloc_host(0, device) && !llvm_omp_target_alloc_shared(-1, device));

  int *mine = calloc(1024, 4), *locked = llvm_omp_target_lock_mem(mine, 4096, device);
  CHECK(locked);
#pragma omp target map(mine[0 : 1024]) device(device)
  mine[1023] = 7;
  CHECK(mine[1023] == 7);
  llvm_omp_target_unlock_mem(mine, device);
  free(mine);
}

int main(void) {
  int host = omp_get_initial_device();
  direct(0);
  direct(host);

  int *shared = omp_alloc(4, llvm_omp_target_shared_mem_alloc);
  both_sides_use(shared, 0);
  omp_set_default_device(host);
  omp_free(shared, llvm_omp_target_shared_mem_alloc);
}
