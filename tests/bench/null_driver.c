// A libcuda for one H100 whose calls do nothing, but are counted. No byte is copied and no kernel
// runs, so what is left of a program's time is the runtime's own. It answers queries, has real
// pinned memory, and knows which symbols an image has. At exit it prints the count to stderr.
#define _GNU_SOURCE
#include <elf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda.h>

// Threads count apart, so that they share no cache line here.
enum { SHARDS = 256 };
static struct { _Alignas(64) atomic_long calls; } shards[SHARDS];
static atomic_int threads;
static __thread __attribute__((tls_model("initial-exec"))) atomic_long *own;

static CUresult counted(CUresult result) {
  if (!own) own = &shards[threads++ % SHARDS].calls;
  atomic_store_explicit(own, atomic_load_explicit(own, memory_order_relaxed) + 1, memory_order_relaxed);
  return result;
}

long null_driver_calls(void) {
  long sum = 0;
  for (int i = 0; i < SHARDS; i++) sum += shards[i].calls;
  return sum;
}

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%ld\n", null_driver_calls()); }

// Each function has the symbol that is written here, whatever `cuda.h` makes of its name.
#define CALL(name, ...) \
  CUresult null_##name(__VA_ARGS__) __asm__(#name); \
  CUresult null_##name(__VA_ARGS__)
#define DECLARE_ALIAS(function, symbol, of) CUresult function(void) __asm__(symbol) __attribute__((alias(of)));
#define ALIAS(name, of) DECLARE_ALIAS(null_##name, #name, #of)
#define GIVE(place, value) (*(place) = (value), counted(CUDA_SUCCESS))

CALL(cuInit, void) { return counted(CUDA_SUCCESS); }
#define IDLE(name) DECLARE_ALIAS(null_##name, #name, "cuInit")
IDLE(cuCtxSetCurrent) IDLE(cuCtxSetLimit) IDLE(cuCtxEnablePeerAccess)
IDLE(cuDevicePrimaryCtxRelease_v2) IDLE(cuDevicePrimaryCtxSetFlags_v2)
IDLE(cuMemFree_v2) IDLE(cuMemFreeAsync) IDLE(cuMemHostRegister_v2) IDLE(cuMemHostUnregister)
IDLE(cuMemcpyAsync) IDLE(cuMemcpy2DAsync_v2) IDLE(cuMemcpyPeerAsync) IDLE(cuMemcpyDtoDAsync_v2)
IDLE(cuMemcpyHtoD_v2) IDLE(cuMemcpyHtoDAsync_v2) IDLE(cuMemcpyDtoH_v2) IDLE(cuMemcpyDtoHAsync_v2)
IDLE(cuMemsetD8Async) IDLE(cuMemsetD16Async) IDLE(cuMemsetD32Async)
IDLE(cuMemsetD2D8Async) IDLE(cuMemsetD2D16Async) IDLE(cuMemsetD2D32Async)
IDLE(cuStreamDestroy_v2) IDLE(cuStreamQuery) IDLE(cuStreamSynchronize) IDLE(cuStreamWaitEvent)
IDLE(cuEventDestroy) IDLE(cuEventDestroy_v2) IDLE(cuEventRecord) IDLE(cuEventQuery) IDLE(cuEventSynchronize)
IDLE(cuModuleUnload) IDLE(cuFuncSetAttribute) IDLE(cuLaunchKernel)

// No workload needs these.
CALL(cuStreamAddCallback, void) { return counted(CUDA_ERROR_NOT_SUPPORTED); }
#define UNSUPPORTED(name) DECLARE_ALIAS(null_##name, #name, "cuStreamAddCallback")
UNSUPPORTED(cuLaunchHostFunc) UNSUPPORTED(cuOccupancyMaxPotentialBlockSize) UNSUPPORTED(cuEventElapsedTime)
UNSUPPORTED(cuMemAllocManaged) UNSUPPORTED(cuDeviceCanAccessPeer)

// No kernel has a parameter.
CALL(cuFuncGetParamInfo, void) { return counted(CUDA_ERROR_INVALID_VALUE); }

// No memory of the program's is pinned, so each attribute keeps the zero that it has.
IDLE(cuPointerGetAttributes)

CALL(cuGetErrorString, CUresult code, const char **text) { return GIVE(text, "refused by the null driver"); }
CALL(cuDriverGetVersion, int *version) { return GIVE(version, CUDA_VERSION); }
CALL(cuDeviceGetCount, int *count) { return GIVE(count, 1); }
CALL(cuDeviceGet, CUdevice *device) { return GIVE(device, 0); }
ALIAS(cuCtxGetDevice, cuDeviceGet)
CALL(cuDeviceGetName, char *name) { return strcpy(name, "Null"), counted(CUDA_SUCCESS); }
CALL(cuDeviceGetUuid, CUuuid *uuid) { return GIVE(uuid, (CUuuid){0}); }
ALIAS(cuDeviceGetUuid_v2, cuDeviceGetUuid)
CALL(cuDeviceTotalMem_v2, size_t *bytes) { return GIVE(bytes, 80ul << 30); }
CALL(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active) { return *flags = 0, GIVE(active, 0); }
CALL(cuCtxGetLimit, size_t *bytes, CUlimit limit) { return GIVE(bytes, limit == CU_LIMIT_STACK_SIZE ? 1024 : 8 << 20); }

CALL(cuDeviceGetAttribute, int *value, CUdevice_attribute attribute) {
#define IS(name, number) case CU_DEVICE_ATTRIBUTE_##name: return GIVE(value, number)
  switch (attribute) {
    IS(COMPUTE_CAPABILITY_MAJOR, 9); IS(MULTIPROCESSOR_COUNT, 132); IS(WARP_SIZE, 32);
    IS(MAX_BLOCK_DIM_X, 1024); IS(MAX_BLOCK_DIM_Y, 1024); IS(MAX_BLOCK_DIM_Z, 64);
    IS(MAX_GRID_DIM_X, INT32_MAX); IS(MAX_GRID_DIM_Y, 65535); IS(MAX_GRID_DIM_Z, 65535);
    IS(MAX_THREADS_PER_BLOCK, 1024); IS(MAX_THREADS_PER_MULTIPROCESSOR, 2048);
    IS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10); IS(MAX_PITCH, INT32_MAX);
    default: return GIVE(value, 0);
  }
}

CALL(cuFuncGetAttribute, int *value, CUfunction_attribute attribute) {
  return GIVE(value, attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}

// A new address with nothing behind it. As from the real driver, a large block is aligned to 2 MiB.
static size_t address(size_t size) {
  static atomic_size_t next = 1ul << 56;
  size_t align = size >= 1 << 20 ? 2 << 20 : 512;
  return (atomic_fetch_add(&next, size + align) + align - 1) & -align;
}

CALL(cuMemAlloc_v2, size_t *at, size_t size) { return GIVE(at, address(size)); }
ALIAS(cuMemAllocAsync, cuMemAlloc_v2)
CALL(cuStreamCreate, size_t *handle) { return GIVE(handle, address(1)); }
ALIAS(cuEventCreate, cuStreamCreate) ALIAS(cuDevicePrimaryCtxRetain, cuStreamCreate)

CALL(cuMemHostAlloc, void **at, size_t size) { return GIVE(at, valloc(size)); }
ALIAS(cuMemAllocHost_v2, cuMemHostAlloc)
CALL(cuMemFreeHost, void *at) { return free(at), counted(CUDA_SUCCESS); }
CALL(cuMemHostGetDevicePointer_v2, void **at, void *host) { return GIVE(at, host); }

// A module is its cubin, which both runtimes keep while it is loaded.
CALL(cuModuleLoadDataEx, const void **module, const void *image) { return GIVE(module, image); }

static const Elf64_Sym *find(const char *cubin, const char *name) {
  const Elf64_Ehdr *header = (const void *)cubin;
  const Elf64_Shdr *sections = (const void *)(cubin + header->e_shoff);
  for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++)
    for (size_t at = 0; table->sh_type == SHT_SYMTAB && at < table->sh_size; at += sizeof(Elf64_Sym)) {
      const Elf64_Sym *symbol = (const void *)(cubin + table->sh_offset + at);
      if (symbol->st_shndx && !strcmp(cubin + sections[table->sh_link].sh_offset + symbol->st_name, name)) return symbol;
    }
  return NULL;
}

CALL(cuModuleGetFunction, const void **function, const char *module, const char *name) {
  return counted((*function = find(module, name)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND);
}

CALL(cuModuleGetGlobal_v2, size_t *at, size_t *size, const char *module, const char *name) {
  const Elf64_Sym *symbol = find(module, name);
  return symbol ? *size = symbol->st_size, GIVE(at, address(*size)) : counted(CUDA_ERROR_NOT_FOUND);
}
