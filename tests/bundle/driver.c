// What the CUDA driver alone achieves, with no OpenMP runtime.
//   driver launch_empty    nanoseconds for one launch and its wait
//   driver copy_128m       nanoseconds to move 128 MiB of pinned memory in and out
#include <cuda.h>
#include <string.h>

#include "../bench/workload.h"

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry nothing() { ret; }\n";
static CUstream stream;

static double launch_empty(void) {
  CUmodule module;
  CUfunction kernel;
  char log[256];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  CHECK(!cuModuleLoadDataEx(&module, PTX, 2, options, (void *[]){log, (void *)sizeof log}));
  CHECK(!cuModuleGetFunction(&kernel, module, "nothing"));
  TIMED(CHECK(!cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL));
        CHECK(!cuStreamSynchronize(stream)));
  return secs / reps;
}

static double copy_128m(void) {
  size_t size = 128 << 20;
  CUdeviceptr device, host;
  CHECK(!cuMemAlloc(&device, size) && !cuMemHostAlloc((void **)&host, size, 0));
  TIMED(CHECK(!cuMemcpyAsync(device, host, size, stream) && !cuMemcpyAsync(host, device, size, stream));
        CHECK(!cuStreamSynchronize(stream)));
  return secs / reps;
}

int main(int argc, char **argv) {
  CUdevice device;
  CUcontext context;
  CHECK(argc == 2 && !cuInit(0) && !cuDeviceGet(&device, 0));
  CHECK(!cuDevicePrimaryCtxRetain(&context, device) && !cuCtxSetCurrent(context));
  CHECK(!cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  printf("%.2f\n", 1e9 * (strcmp(argv[1], "launch_empty") ? copy_128m() : launch_empty()));
}
