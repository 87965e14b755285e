// libcuda.so.1, for H100s that are not there.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <elf.h>

#include "ptx.h"

namespace {
constexpr CUresult SUCCESS = CUDA_SUCCESS;
#define FAILURE CUresult(value("code") ? value("code") : CUDA_ERROR_UNKNOWN)

struct Context { int retained; unsigned peers; } contexts[8];
thread_local Context *current;
bool initialised, shut_down;

struct Stream { int device; Pending last, kernel; };
struct Event { int device; bool timed, blocking; Pending work, kernel; };
struct Function { PtxImage *image; std::string name; CUfunction code; };
struct Module { std::unique_ptr<PtxImage> image; std::map<std::string, Function> functions; };

int device() {
  REQUIRE(current && current->retained);
  return current - contexts;
}
bool exists(CUdevice device) { return initialised && device >= 0 && device < value("devices"); }

Stream &own(CUstream handle) {
  REQUIRE(get<Stream>(handle).device == device());
  return get<Stream>(handle);
}
CUresult health() { return value("dead") ? CUDA_ERROR_ILLEGAL_ADDRESS : SUCCESS; }
CUresult queue(Stream &stream, std::function<void()> run) {
  if (health() == SUCCESS) stream.last = enqueue(stream.last, std::move(run));
  return health();
}
// A wait that is not `blocking` spins for as long as the last kernel before it runs.
CUresult await(Pending work, Pending kernel, bool blocking) {
  if (!blocking && !finished(kernel)) value("spun_us") += value("running_us");
  return complete(work), health();
}
template <class Address> CUresult allocated(Address *result, size_t size, Memory kind) {
  *result = (Address)allocate({size, kind, device(), EVERY_DEVICE});
  if (!*result) return CUDA_ERROR_OUT_OF_MEMORY;
  return virtual_gpu::admit((uintptr_t)*result, size), SUCCESS;
}
void freed(uintptr_t at, std::set<Memory> kinds) { device(), deallocate(at, kinds), virtual_gpu::withdraw(at); }

int attribute_of(const Function &function, CUfunction_attribute attribute) {
  int result;
  REQUIRE(!virtual_gpu::cuFuncGetAttribute(&result, attribute, function.code));
  return result;
}
}  // namespace

// Like the real driver, it stops serving in an exit handler that cuInit registers.
#define DRIVER(kind) CALL(kind); if (shut_down) return CUDA_ERROR_DEINITIALIZED

// The manual does not promise to serve a stream under another context than its own.
#define ON(stream, kind) DRIVER(kind); \
  if (current != &contexts[get<Stream>(stream).device]) return current ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_CONTEXT

CUresult cuInit(unsigned flags) {
  CALL("query");
  REQUIRE(flags == 0);
  if (value("devices") == 0) return CUDA_ERROR_NO_DEVICE;
  REQUIRE(!virtual_gpu::cuInit(0));
  if (!std::exchange(initialised, true)) atexit([] { Locked(), shut_down = true; });
  return SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  switch (code) {
    case CUDA_ERROR_UNKNOWN: *text = "unknown error"; break;
    case CUDA_ERROR_NO_DEVICE: *text = "no CUDA-capable device is detected"; break;
    case CUDA_ERROR_DEINITIALIZED: *text = "driver shutting down"; break;
    case CUDA_ERROR_ILLEGAL_ADDRESS: *text = "an illegal memory access was encountered"; break;
    case CUDA_ERROR_INVALID_PTX: *text = "a PTX JIT compilation failed"; break;
    default: *text = nullptr;
  }
  return *text ? SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) { CALL("query"); return *version = CUDA_VERSION, SUCCESS; }
CUresult cuDeviceGetCount(int *count) { CALL("query"); REQUIRE(initialised); return *count = value("devices"), SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { CALL("query"); REQUIRE(exists(ordinal)); return *device = ordinal, SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { CALL("query"); REQUIRE(exists(device)); return *bytes = value("memory"), SUCCESS; }

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  CALL("query");
  REQUIRE(exists(device));
  return snprintf(name, size, "Double H100"), SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  CALL("query");
  REQUIRE(exists(device));
  return memset(uuid->bytes, 0xc0 + device, sizeof uuid->bytes), SUCCESS;
}

CUresult cuDeviceGetAttribute(int *result, CUdevice_attribute attribute, CUdevice device) {
  CALL("query");
  REQUIRE(exists(device));
#define IS(name, number) case CU_DEVICE_ATTRIBUTE_##name: return *result = number, SUCCESS
  switch (attribute) {
    IS(COMPUTE_CAPABILITY_MAJOR, 9); IS(COMPUTE_CAPABILITY_MINOR, 0);
    IS(MAX_BLOCK_DIM_X, 1024); IS(MAX_BLOCK_DIM_Y, 1024); IS(MAX_BLOCK_DIM_Z, 64);
    IS(MAX_GRID_DIM_X, INT32_MAX); IS(MAX_GRID_DIM_Y, 65535); IS(MAX_GRID_DIM_Z, 65535);
    IS(MAX_THREADS_PER_BLOCK, 1024); IS(WARP_SIZE, 32); IS(MULTIPROCESSOR_COUNT, 132);
    IS(MAX_THREADS_PER_MULTIPROCESSOR, 2048); IS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10);
    IS(CLOCK_RATE, 1980000); IS(MEMORY_CLOCK_RATE, 2619000); IS(COOPERATIVE_LAUNCH, 1); IS(MAX_PITCH, INT32_MAX);
    IS(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  DRIVER("query");
  REQUIRE(exists(device) && exists(peer) && device != peer);
  return *can = value("peers"), SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  DRIVER("context");
  REQUIRE(exists(device));
  contexts[device].retained++;
  return *context = (CUcontext)&contexts[device], SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { RELEASE; REQUIRE(contexts[device].retained-- > 0); return status; }

CUresult cuCtxSetCurrent(CUcontext context) {
  current = (Context *)context;
  DRIVER("context");
  if (context) device();
  return SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t bytes) {
  DRIVER("context");
  REQUIRE(limit == CU_LIMIT_STACK_SIZE || limit == CU_LIMIT_MALLOC_HEAP_SIZE);
  device(), value(limit == CU_LIMIT_STACK_SIZE ? "stack" : "heap") = bytes;
  return virtual_gpu::enter(), virtual_gpu::cuCtxSetLimit(limit, bytes);
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  DRIVER("context");
  unsigned bit = 1 << ((Context *)peer - contexts);
  REQUIRE(flags == 0 && value("peers") && ((Context *)peer)->retained && bit != 1u << device());
  return std::exchange(current->peers, current->peers | bit) & bit ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *at, size_t size) { DRIVER("allocate"); return allocated(at, size, Memory::Device); }
CUresult cuMemHostAlloc(void **at, size_t size, unsigned) { DRIVER("allocate"); return allocated(at, size, Memory::Pinned); }
CUresult cuMemFree(CUdeviceptr at) { RELEASE; return freed(at, {Memory::Device, Memory::Managed}), status; }
CUresult cuMemFreeHost(void *at) { RELEASE; return freed((uintptr_t)at, {Memory::Pinned}), status; }
CUresult cuMemHostUnregister(void *at) { RELEASE; return remove_region((uintptr_t)at, {Memory::Registered}), virtual_gpu::withdraw((uintptr_t)at), status; }

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  DRIVER("query");
  return device(), *total = value("memory"), *free = *total - value("used"), SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *at, size_t size, unsigned flags) {
  DRIVER("allocate");
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL);
  return allocated(at, size, Memory::Managed);
}

CUresult cuMemHostRegister(void *at, size_t size, unsigned flags) {
  DRIVER("allocate");
  REQUIRE(flags & CU_MEMHOSTREGISTER_DEVICEMAP);
  for (auto &[begin, region] : forever<Regions>())
    if (begin < (uintptr_t)at + size && (uintptr_t)at < begin + region.size) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  add_region((uintptr_t)at, {size, Memory::Registered, device(), EVERY_DEVICE});
  return virtual_gpu::admit((uintptr_t)at, size), SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *at, void *host, unsigned flags) {
  DRIVER("query");
  REQUIRE(flags == 0 && !reachable(device(), (uintptr_t)host, 1).on_device());
  return *at = (CUdeviceptr)host, SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr at) {
  DRIVER("query");
  REQUIRE(count == 1 && attributes[0] == CU_POINTER_ATTRIBUTE_BUFFER_ID);
  return *(Region **)values[0] = region_of(at, 1), SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  DRIVER("copy");
  if (region_of(to, 1) && region_of(from, 1)) return queue(own(stream), copying(device(), {to, from, size}));
  // A copy of pageable memory may return only when it is done.
  reachable(device(), region_of(to, 1) ? to : from, size), value("pageable")++;
  queue(own(stream), [=] { memcpy((void *)to, (void *)from, size); });
  return await(own(stream).last, own(stream).kernel, false);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
  DRIVER("copy");
  REQUIRE(copy->srcMemoryType == CU_MEMORYTYPE_UNIFIED && copy->dstMemoryType == CU_MEMORYTYPE_UNIFIED);
  REQUIRE(!(copy->srcXInBytes | copy->srcY | copy->dstXInBytes | copy->dstY) && (copy->srcPitch | copy->dstPitch) <= INT32_MAX);
  auto on_device = [](CUdeviceptr at) { return reachable(device(), at, 1).on_device(); };
  // The manual lets a copy within a device refuse a pitch that cuMemAllocPitch would not choose.
  if (on_device(copy->srcDevice) && on_device(copy->dstDevice) && (copy->srcPitch | copy->dstPitch) % 32) return CUDA_ERROR_INVALID_VALUE;
  return queue(own(stream), copying(device(), {copy->dstDevice, copy->srcDevice, copy->WidthInBytes, copy->Height, copy->dstPitch, copy->srcPitch}));
}

CUresult cuMemsetD32Async(CUdeviceptr at, unsigned word, size_t count, CUstream stream) {
  DRIVER("fill");
  return queue(own(stream), filling(device(), at, word, count));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  DRIVER("stream");
  REQUIRE(flags == CU_STREAM_NON_BLOCKING);
  return *stream = (CUstream)create(Stream{device()}), SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  RELEASE;
  REQUIRE(shut_down || finished(get<Stream>(stream).last));
  return destroy<Stream>(stream), status;
}

// The poll that finds the work done counts as a wait, but only a real wait prints kernels' output.
CUresult cuStreamQuery(CUstream stream) {
  ON(stream, "poll");
  return poll(own(stream).last) ? (value("wait")++, health()) : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ON(stream, "wait");
  return value("flushed")++, await(own(stream).last, own(stream).kernel, false);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  DRIVER("event");
  return *event = (CUevent)create(Event{device(), !(flags & CU_EVENT_DISABLE_TIMING), bool(flags & CU_EVENT_BLOCKING_SYNC)}), SUCCESS;
}

CUresult cuEventDestroy(CUevent event) { RELEASE; return destroy<Event>(event), status; }
CUresult cuEventSynchronize(CUevent handle) {
  DRIVER("wait");
  Event &event = get<Event>(handle);
  return await(event.work, event.kernel, event.blocking);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ON(stream, "event");
  REQUIRE(get<Event>(event).device == own(stream).device);
  if (get<Event>(event).timed) queue(own(stream), [] {});
  get<Event>(event).kernel = own(stream).kernel;
  return get<Event>(event).work = own(stream).last, SUCCESS;
}

#undef cuEventElapsedTime
EXPORT CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  DRIVER("event");
  Event &first = get<Event>(start), &last = get<Event>(end);
  REQUIRE(first.timed && last.timed && first.work && last.work && finished(first.work) && finished(last.work));
  return *milliseconds = (last.work->ended - first.work->ended) / 1e3, SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  DRIVER("module");
  REQUIRE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  if (value("unbuildable")) return snprintf((char *)values[0], (size_t)values[1], "the double's build log"), CUDA_ERROR_INVALID_PTX;
  auto *elf = (const Elf64_Ehdr *)image;
  bool is_elf = !strncmp((const char *)image, ELFMAG, SELFMAG);
  REQUIRE(!is_elf || (elf->e_flags >> (elf->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff) == 90);
  CUmodule loaded;
  virtual_gpu::enter();
  if (CUresult refusal = virtual_gpu::cuModuleLoadDataEx(&loaded, image, count, options, values)) return refusal;
  return *module = (CUmodule)create(Module{std::make_unique<PtxImage>(device(), loaded)}), SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  RELEASE;
  REQUIRE(get<Module>(module).image->device == device());
  for (auto &[name, function] : get<Module>(module).functions) forever<std::set<Function *>>().erase(&function);
  return destroy<Module>(module), status;
}

CUresult cuModuleGetFunction(CUfunction *result, CUmodule handle, const char *name) {
  DRIVER("module");
  auto &[image, functions] = get<Module>(handle);
  if (!image->kernel(name)) return CUDA_ERROR_NOT_FOUND;
  Function *function = &functions.try_emplace(name, Function{image.get(), name, image->kernel(name)}).first->second;
  forever<std::set<Function *>>().insert(function);
  return *result = (CUfunction)function, SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *at, size_t *size, CUmodule module, const char *name) {
  DRIVER("module");
  REQUIRE(get<Module>(module).image->device == device());
  std::tie(*at, *size) = get<Module>(module).image->global(name);
  return *at ? SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *result, CUfunction_attribute attribute, CUfunction function) {
  DRIVER("module");
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  return *result = attribute_of(get<Function>(function), attribute), SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int bytes) {
  DRIVER("module");
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  return virtual_gpu::cuFuncSetAttribute(get<Function>(function).code, attribute, bytes);
}

// A driver before CUDA 12.4 lacks it.
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
  DRIVER("module");
  if (value("old_driver")) return CUDA_ERROR_NOT_SUPPORTED;
  return virtual_gpu::cuFuncGetParamInfo(get<Function>(function).code, index, offset, size);
}

CUresult cuLaunchKernel(CUfunction handle, unsigned bx, unsigned by, unsigned bz, unsigned tx, unsigned ty, unsigned tz,
                        unsigned shared, CUstream stream, void **parameters, void **extra) {
  ON(stream, "launch");
  Function &function = get<Function>(handle);
  REQUIRE(!parameters && function.image->device == own(stream).device);
  REQUIRE(int(shared) <= attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  Launch launch{function.name, {}, {bx, by, bz}, {tx, ty, tz}, shared};
  size_t size = extra ? *(size_t *)extra[3] : 0;
  if (extra) {
    REQUIRE(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END);
    launch.arguments.resize((size + 7) / 8);
    memcpy(launch.arguments.data(), extra[1], size);
  }
  // The driver refuses even padding after the last parameter.
  if (size > function.image->parameter_bytes(function.name)) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  REQUIRE(size == function.image->parameter_bytes(function.name));
  if (lacks_scratch()) return CUDA_ERROR_OUT_OF_MEMORY;
  value("shared") = shared;
  CUresult status = queue(own(stream), function.image->launching(launch));
  return own(stream).kernel = own(stream).last, status;
}
