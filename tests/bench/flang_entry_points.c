// The least that lets flang's host images link, and run on LLVM's runtime: a league of one team,
// with libomp's threads. lighter binds an image to its own.
#include <omp.h>
#include <stdlib.h>

int __kmpc_global_thread_num(void *);

int __kmpc_target_init(void *kernel, void *launch) { return -1; }
void __kmpc_target_deinit(void) {}
void *__kmpc_alloc_shared(size_t size) { return malloc(size); }
void __kmpc_free_shared(void *variable, size_t size) { free(variable); }

typedef void Microtask(int *, int *, void *);

void __kmpc_parallel_60(void *at, int thread, int condition, int threads, int binding, Microtask *body,
                        void *wrapper, void **captures, size_t count, int strict) {
  if (count != 1) abort();
#pragma omp parallel
  body(&(int){__kmpc_global_thread_num(at)}, &(int){omp_get_thread_num()}, captures[0]);
}

void __kmpc_distribute_for_static_loop_4u(void *at, void body(unsigned, void *), void *captures, unsigned trips) {
#pragma omp for nowait
  for (unsigned i = 0; i < trips; i++) body(i, captures);
}
