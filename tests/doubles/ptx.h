// An NVIDIA image on the CUDA double. The virtual GPU holds its variables and runs its PTX: the
// library at VIRTUAL_GPU, whose first device stands for all of the double's.
#pragma once
#include <cuda.h>
#include <dlfcn.h>

#include "image.h"

namespace virtual_gpu {
inline void *function(const char *name) {
  static void *library = dlopen(VIRTUAL_GPU, RTLD_NOW);
  REQUIRE(library && dlsym(library, name));
  return dlsym(library, name);
}

// They are bound as the double is loaded, so that no call needs the loader's lock. `cuda.h` turns
// some names into those of later versions.
#define QUOTED(name) #name
#define BIND(name) inline const auto name = (decltype(&::name))function(QUOTED(name))
BIND(cuInit); BIND(cuDevicePrimaryCtxRetain); BIND(cuCtxSetCurrent); BIND(cuCtxSetLimit);
BIND(cuMemHostRegister); BIND(cuMemHostUnregister); BIND(cuStreamSynchronize);
BIND(cuModuleLoadDataEx); BIND(cuModuleUnload); BIND(cuModuleGetFunction); BIND(cuModuleGetGlobal);
BIND(cuFuncGetAttribute); BIND(cuFuncSetAttribute); BIND(cuFuncGetParamInfo); BIND(cuLaunchKernel);

// Makes its context the calling thread's.
inline void enter() {
  CUcontext context;
  REQUIRE(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
}

// Kernels may use the double's memory from `admit` to `withdraw`, and no other.
inline void admit(uintptr_t at, size_t size) { REQUIRE(!cuMemHostRegister((void *)at, size, 0)); }
inline void withdraw(uintptr_t at) { REQUIRE(!cuMemHostUnregister((void *)at)); }
}  // namespace virtual_gpu

class PtxImage : public Image {
  const CUmodule module;

 public:
  PtxImage(int device, CUmodule module) : Image(device), module(module) {}

  ~PtxImage() {
    REQUIRE(running == 0);
    for (auto &[name, at] : globals) remove_region(at, {Memory::Global});
    REQUIRE(!virtual_gpu::cuModuleUnload(module));
  }

  // The virtual GPU's handle; null if there is no such kernel.
  CUfunction kernel(const std::string &name) const {
    CUfunction found;
    return virtual_gpu::cuModuleGetFunction(&found, module, name.c_str()) ? nullptr : found;
  }

  size_t parameter_bytes(const std::string &name) const {
    size_t end = 0, offset, size;
    for (size_t i = 0; !virtual_gpu::cuFuncGetParamInfo(kernel(name), i, &offset, &size); i++) end = offset + size;
    return end;
  }

  // Its address and size; zeros if there is none. From now on copies may use it.
  std::pair<uintptr_t, size_t> global(const std::string &name) {
    auto [at, size] = find(name);
    if (at && globals.emplace(name, at).second) add_region(at, {size, Memory::Global, device, EVERY_DEVICE});
    return {at, size};
  }

 private:
  std::pair<uintptr_t, size_t> find(const std::string &name) const {
    CUdeviceptr at;
    size_t size;
    if (virtual_gpu::cuModuleGetGlobal(&at, &size, module, name.c_str())) return {0, 0};
    return {at, size};
  }

  std::string environment_of(const std::string &kernel) const override {
    auto [at, size] = find(kernel + "_kernel_environment");
    return at ? std::string((const char *)at, size) : "";
  }

  void execute(const Launch &launch) override {
    if (!survives(launch)) value("dead") = 1;
  }

  bool survives(const Launch &launch) const {
    size_t size = 8 * launch.arguments.size();
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)launch.arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    auto &[bx, by, bz] = launch.blocks;
    auto &[tx, ty, tz] = launch.threads;
    Unlocked unlocked;
    virtual_gpu::enter();
    CUresult launched = virtual_gpu::cuLaunchKernel(kernel(launch.kernel), bx, by, bz, tx, ty, tz, launch.shared_bytes, nullptr, nullptr, extra);
    REQUIRE(launched != CUDA_ERROR_INVALID_VALUE);
    return !virtual_gpu::cuStreamSynchronize(nullptr);
  }
};
