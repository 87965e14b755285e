// A kernel's call of a function of the host, which on a GPU goes through the RPC channel.
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma omp begin declare target
unsigned long long __llvm_omp_host_call(void *function, void *data, size_t size);

// The function takes a copy of the bytes.
static inline uint64_t host_call(uint64_t function, void *bytes, size_t size) {
#ifdef __NVPTX__
  return __llvm_omp_host_call((void *)function, bytes, size);
#else
  return ((uint64_t (*)(void *))function)(bytes);
#endif
}
#pragma omp end declare target
