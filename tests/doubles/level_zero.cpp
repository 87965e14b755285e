// A Level Zero driver for Intel GPUs that are not there. The real loader opens it when
// ZE_ENABLE_ALT_DRIVERS names it. Device n has the handle n + 1.
#include <level_zero/ze_ddi.h>

#include "twin.h"

namespace {
constexpr ze_result_t SUCCESS = ZE_RESULT_SUCCESS;
#define FAILURE ze_result_t(value("code") ? value("code") : ZE_RESULT_ERROR_UNKNOWN)
// From version 1.11 the loader refuses every call once it has shut down. The one above this is older.
#undef CALL
#define CALL(kind) \
  Locked locked; \
  if (value("shut_down")) return ZE_RESULT_ERROR_UNINITIALIZED; \
  if (fails(kind)) return FAILURE
const auto DRIVER = (ze_driver_handle_t)0xd1;
const auto CONTEXT = (ze_context_handle_t)0xc1;
constexpr uint32_t COMPUTE_GROUP = 1, MAX_THREADS = 512;
// A wait looks for a hang only after this long.
constexpr uint64_t HANG_CHECK_NS = 500'000'000;

struct List { int device; std::vector<Pending> commands; };
struct EventPool { uint32_t size; bool timed; std::set<uint32_t> taken; };
struct Event { EventPool *pool; uint32_t index; Pending work; std::vector<std::weak_ptr<Work>> waiters; bool signalled, holds_output; };
struct Log { std::string text; };
struct Module { std::unique_ptr<Program> program; bool exports_globals; int kernels; };
struct Kernel { Module *module; Launch launch; std::set<uint32_t> unset; bool indirect; };

int gpu(ze_device_handle_t device) {
  REQUIRE(device && (long)device <= value("devices"));
  return (long)device - 1;
}
unsigned reach_of(int owner) { return value("peers") ? EVERY_DEVICE : 1 << owner; }

// Gives the count, or fills that many items.
template <class T, class Fill> ze_result_t list(uint32_t *count, T *items, uint32_t all, Fill fill) {
  *count = *count ? std::min(*count, all) : all;
  for (uint32_t i = 0; items && i < *count; i++) fill(items[i], i);
  return SUCCESS;
}

uint64_t largest_allocation() { return value("memory") / 2; }

ze_result_t allocated(ze_context_handle_t context, const void *extension, void **at, Region region) {
  auto *relaxed = (const ze_relaxed_allocation_limits_exp_desc_t *)extension;
  REQUIRE(context == CONTEXT && (!relaxed || relaxed->stype == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC));
  if (region.size > largest_allocation() && !(relaxed && relaxed->flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE))
    return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  return (*at = (void *)allocate(region)) ? SUCCESS : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

// Commands run in any order that their events allow.
ze_result_t append(ze_command_list_handle_t handle, ze_event_handle_t done, uint32_t count, ze_event_handle_t *after, std::function<void()> run) {
  REQUIRE(count <= 1 && !get<Event>(done).work && (!count || get<Event>(*after).work));
  Event &event = get<Event>(done);
  Pending work = event.work = enqueue(count ? get<Event>(*after).work : nullptr, [run, &event] { run(), event.signalled = !value("dead"); });
  if (count) get<Event>(*after).waiters.push_back(work);
  std::erase_if(get<List>(handle).commands, finished);
  return get<List>(handle).commands.push_back(work), SUCCESS;
}

void require_unused(Event &event) {
  REQUIRE(finished(event.work));
  for (auto &waiter : std::exchange(event.waiters, {})) REQUIRE(finished(waiter.lock()));
}

// The parameters of an entry point, from OpEntryPoint (15), OpFunction (54) and OpFunctionParameter (55).
int parameters(const std::string &code, const char *kernel) {
  uint32_t wanted = 0, function = 0;
  int count = 0;
  for (size_t at = 20; at < code.size(); at += 4 * read_at<uint16_t>(code, at + 2)) {
    auto operation = read_at<uint16_t>(code, at);
    if (operation == 15 && !strcmp(&code[at + 12], kernel)) wanted = read_at<uint32_t>(code, at + 8);
    if (operation == 54) function = read_at<uint32_t>(code, at + 8);
    count += operation == 55 && function == wanted;
  }
  return wanted ? count : -1;
}

ze_result_t import_pointer(ze_driver_handle_t driver, void *at, size_t size) {
  CALL("allocate");
  REQUIRE(driver == DRIVER);
  return add_region((uintptr_t)at, {size, Memory::Registered, -1, EVERY_DEVICE}), SUCCESS;
}
ze_result_t release_pointer(ze_driver_handle_t, void *at) { RELEASE; return remove_region((uintptr_t)at, {Memory::Registered}), status; }

// Intel's driver ends in a destructor function, as the loader does.
__attribute__((destructor)) void shut_down() { double_set("shut_down", 1); }

// With `slow_exit` it ends earlier, while the old loader is still whole, and takes its time.
ze_result_t initialise(ze_init_flags_t) {
  Locked locked;
  if (std::exchange(value("slow_exit"), 0)) atexit([] { shut_down(), usleep(50'000); });
  return value("devices") ? SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}
}  // namespace

#define TABLE(name, type, ...) \
  EXPORT ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t, ze_##type##_dditable_t *table) { \
    auto &t = *table; \
    __VA_ARGS__; \
    return SUCCESS; \
  }

TABLE(Global, global, t.pfnInit = initialise)

TABLE(Driver, driver,
  t.pfnGet = [](uint32_t *count, ze_driver_handle_t *drivers) {
    CALL("query");
    return list(count, drivers, 1, [](auto &driver, int) { driver = DRIVER; });
  };
  t.pfnGetProperties = [](auto driver, auto *properties) {
    CALL("query");
    REQUIRE(driver == DRIVER && properties->stype == ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
    return properties->driverVersion = 0x01030007, SUCCESS;
  };
  t.pfnGetExtensionFunctionAddress = [](auto, const char *name, void **function) {
    Locked locked;
    *function = !strcmp(name, "zexDriverImportExternalPointer") ? (void *)import_pointer
              : !strcmp(name, "zexDriverReleaseImportedPointer") ? (void *)release_pointer : nullptr;
    return *function ? SUCCESS : ZE_RESULT_ERROR_INVALID_ARGUMENT;
  })

TABLE(Device, device,
  t.pfnGet = [](auto driver, uint32_t *count, ze_device_handle_t *devices) {
    CALL("query");
    REQUIRE(driver == DRIVER);
    return list(count, devices, value("devices"), [](auto &device, long i) { device = (ze_device_handle_t)(i + 1); });
  };
  t.pfnGetProperties = [](auto device, ze_device_properties_t *p) {
    CALL("query");
    REQUIRE(p->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 && !p->pNext);
    *p = {.stype = p->stype, .type = ZE_DEVICE_TYPE_GPU, .vendorId = 0x8086, .deviceId = 0xbd5, .coreClockRate = 1600,
          .maxMemAllocSize = largest_allocation(), .numThreadsPerEU = 8, .physicalEUSimdWidth = 16, .numEUsPerSubslice = 8,
          .numSubslicesPerSlice = 56, .numSlices = 1, .timerResolution = 12500000, .kernelTimestampValidBits = 32,
          .uuid = {{uint8_t(gpu(device))}}, .name = "Double Max 1550"};
    return SUCCESS;
  };
  t.pfnGetComputeProperties = [](auto device, ze_device_compute_properties_t *p) {
    CALL("query");
    REQUIRE(p->stype == ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES && !p->pNext);
    return gpu(device), *p = {p->stype, nullptr, 1024, 1024, 1024, 1024, ~0u, ~0u, ~0u, 128 << 10, 2, {16, 32}}, SUCCESS;
  };
  t.pfnGetModuleProperties = [](auto device, ze_device_module_properties_t *p) {
    CALL("query");
    REQUIRE(p->stype == ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
    return gpu(device), p->fp32flags = ZE_DEVICE_FP_FLAG_FMA | ZE_DEVICE_FP_FLAG_DENORM, SUCCESS;
  };
  t.pfnGetMemoryProperties = [](auto, uint32_t *count, ze_device_memory_properties_t *all) {
    CALL("query");
    return list(count, all, 2, [](auto &memory, int) {
      REQUIRE(memory.stype == ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
      memory.totalSize = value("memory") / 2;
    });
  };
  t.pfnGetCommandQueueGroupProperties = [](auto, uint32_t *count, ze_command_queue_group_properties_t *all) {
    CALL("query");
    return list(count, all, 2, [](auto &group, uint32_t i) {
      REQUIRE(group.stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
      group.flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY | (i == COMPUTE_GROUP ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
    });
  };
  t.pfnGetStatus = [](auto device) {
    CALL("query");
    return gpu(device), value("old_driver") ? ZE_RESULT_ERROR_UNSUPPORTED_FEATURE : value("dead") ? ZE_RESULT_ERROR_DEVICE_LOST : SUCCESS;
  };
  t.pfnCanAccessPeer = [](auto device, auto peer, ze_bool_t *can) { CALL("query"); return *can = gpu(device) == gpu(peer) || value("peers"), SUCCESS; })

TABLE(Context, context,
  t.pfnCreate = [](auto driver, auto *description, ze_context_handle_t *context) {
    CALL("context");
    REQUIRE(driver == DRIVER && description->stype == ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    return *context = CONTEXT, SUCCESS;
  })

TABLE(Mem, mem,
  t.pfnAllocDevice = [](auto context, auto *description, size_t size, size_t, auto device, void **at) {
    CALL("allocate");
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    return allocated(context, description->pNext, at, {size, Memory::Device, gpu(device), reach_of(gpu(device))});
  };
  t.pfnAllocHost = [](auto context, auto *description, size_t size, size_t, void **at) {
    CALL("allocate");
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    return allocated(context, description->pNext, at, {size, Memory::Pinned, -1, EVERY_DEVICE});
  };
  t.pfnAllocShared = [](auto context, auto *description, auto *, size_t size, size_t, auto device, void **at) {
    CALL("allocate");
    return allocated(context, description->pNext, at, {size, Memory::Managed, gpu(device), reach_of(gpu(device))});
  };
  t.pfnGetAllocProperties = [](auto context, const void *at, ze_memory_allocation_properties_t *p, auto *) {
    CALL("pointer");
    REQUIRE(context == CONTEXT && p->stype == ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES && !p->pNext);
    Region *region = region_of((uintptr_t)at, 1);
    if (!region || region->kind == Memory::Registered) return p->type = ZE_MEMORY_TYPE_UNKNOWN, SUCCESS;
    p->type = region->on_device() ? ZE_MEMORY_TYPE_DEVICE : region->kind == Memory::Pinned ? ZE_MEMORY_TYPE_HOST : ZE_MEMORY_TYPE_SHARED;
    return SUCCESS;
  };
  t.pfnFree = [](auto, void *at) { RELEASE; return deallocate((uintptr_t)at, {Memory::Device, Memory::Pinned, Memory::Managed}), status; })

TABLE(CommandList, command_list,
  t.pfnCreateImmediate = [](auto context, auto device, auto *queue, ze_command_list_handle_t *list) {
    CALL("stream");
    REQUIRE(context == CONTEXT && queue->stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC && queue->ordinal == COMPUTE_GROUP);
    REQUIRE(queue->mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
    return *list = (ze_command_list_handle_t)create(List{gpu(device)}), SUCCESS;
  };
  t.pfnDestroy = [](auto list) {
    RELEASE;
    for (auto &command : get<List>(list).commands) REQUIRE(finished(command));
    return destroy<List>(list), status;
  };
  t.pfnAppendBarrier = [](auto list, auto done, uint32_t count, auto *after) {
    CALL("event");
    return append(list, done, count, after, [all = get<List>(list).commands] { std::for_each(all.begin(), all.end(), complete); });
  };
  t.pfnAppendMemoryCopy = [](auto list, void *to, const void *from, size_t size, auto done, uint32_t count, auto *after) {
    CALL("copy");
    Rows bytes{(uintptr_t)to, (uintptr_t)from, size};
    int device = get<List>(list).device;
    if (region_of(bytes.to, size) && region_of(bytes.from, size)) return append(list, done, count, after, copying(device, bytes));
    // The driver pins pageable memory itself, for as long as the copy takes.
    value("pageable")++;
    bool is_upload = region_of(bytes.to, 1) && region_of(bytes.to, 1)->on_device();
    return append(list, done, count, after, copying_in_place(device, is_upload ? bytes.to : bytes.from, bytes, [] { return true; }));
  };
  t.pfnAppendMemoryCopyRegion = [](auto list, void *to, auto *area, uint32_t to_pitch, uint32_t, const void *from, auto *from_area,
                                   uint32_t from_pitch, uint32_t, auto done, uint32_t count, auto *after) {
    CALL("copy");
    REQUIRE(!memcmp(area, from_area, sizeof *area) && !(area->originX | area->originY | area->originZ | area->depth));
    Rows rows{(uintptr_t)to, (uintptr_t)from, area->width, area->height, to_pitch, from_pitch};
    return append(list, done, count, after, copying(get<List>(list).device, rows));
  };
  t.pfnAppendMemoryFill = [](auto list, void *at, const void *pattern, size_t width, size_t size, auto done, uint32_t count, auto *after) {
    CALL("fill");
    REQUIRE(width == 4 && size % 4 == 0);
    return append(list, done, count, after, [=] { filling(get<List>(list).device, (uintptr_t)at, *(const uint32_t *)pattern, size / 4)(); });
  };
  t.pfnAppendLaunchKernel = [](auto list, auto handle, auto *groups, auto done, uint32_t count, auto *after) {
    CALL("launch");
    auto &[module, launch, unset, indirect] = get<Kernel>(handle);
    REQUIRE(unset.empty() && indirect && module->program->device == get<List>(list).device);
    if (lacks_scratch()) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    memcpy(launch.blocks, groups, sizeof launch.blocks);
    value("unprinted")++, get<Event>(done).holds_output = true;
    return append(list, done, count, after, module->program->launching(launch));
  })

TABLE(EventPool, event_pool,
  t.pfnCreate = [](auto context, auto *description, uint32_t count, auto *devices, ze_event_pool_handle_t *pool) {
    CALL("event");
    REQUIRE(context == CONTEXT && description->stype == ZE_STRUCTURE_TYPE_EVENT_POOL_DESC && count == 1);
    bool timed = description->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
    REQUIRE((description->flags & ~ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP) == ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
    return gpu(*devices), *pool = (ze_event_pool_handle_t)create(EventPool{description->count, timed}), SUCCESS;
  };
  t.pfnDestroy = [](auto pool) { RELEASE; REQUIRE(get<EventPool>(pool).taken.empty()); return destroy<EventPool>(pool), status; })

TABLE(Event, event,
  t.pfnCreate = [](auto handle, auto *description, ze_event_handle_t *event) {
    CALL("event");
    EventPool &pool = get<EventPool>(handle);
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_EVENT_DESC && description->signal & ZE_EVENT_SCOPE_FLAG_HOST);
    REQUIRE(description->index < pool.size && pool.taken.insert(description->index).second);
    return *event = (ze_event_handle_t)create(Event{&pool, description->index}), SUCCESS;
  };
  t.pfnDestroy = [](auto handle) {
    RELEASE;
    Event &event = get<Event>(handle);
    return require_unused(event), event.pool->taken.erase(event.index), destroy<Event>(handle), status;
  };
  t.pfnHostReset = [](auto handle) {
    CALL("event");
    Event &event = get<Event>(handle);
    return require_unused(event), event.work = nullptr, event.signalled = false, SUCCESS;
  };
  // It neither prints a kernel's output nor notices a hang.
  t.pfnQueryStatus = [](auto event) { CALL("poll"); return poll(get<Event>(event).work) && get<Event>(event).signalled ? SUCCESS : ZE_RESULT_NOT_READY; };
  t.pfnQueryKernelTimestamp = [](auto handle, ze_kernel_timestamp_result_t *result) {
    CALL("event");
    Event &event = get<Event>(handle);
    REQUIRE(event.pool->timed && event.work && finished(event.work));
    // The counter wraps during the first kernel.
    auto ticks = [](long microseconds) { return uint32_t(microseconds * 25 / 2 - 1); };
    return result->global = {ticks(event.work->began), ticks(event.work->ended)}, SUCCESS;
  };
  // It spins for all of its timeout, and prints the output of the event's own kernel only.
  t.pfnHostSynchronize = [](auto handle, uint64_t timeout) {
    CALL(timeout ? "wait" : "poll");
    Event &event = get<Event>(handle);
    REQUIRE(event.work);  // Else a deadlock.
    value("spun_us") += let_pass(timeout / 1000);
    if (value("running_us")) return ZE_RESULT_NOT_READY;
    complete(event.work);
    if (!event.signalled) return timeout > HANG_CHECK_NS ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_NOT_READY;
    return value("unprinted") -= std::exchange(event.holds_output, false), SUCCESS;
  })

TABLE(Module, module,
  t.pfnCreate = [](auto context, auto device, auto *description, ze_module_handle_t *module, ze_module_build_log_handle_t *log) {
    CALL("module");
    std::string code((const char *)description->pInputModule, description->inputSize);
    REQUIRE(context == CONTEXT && description->stype == ZE_STRUCTURE_TYPE_MODULE_DESC);
    auto has = [&](const char *flag) { return strstr(description->pBuildFlags, flag) != nullptr; };
    REQUIRE(has("-take-global-address") && has("-ze-opt-greater-than-4GB-buffer-required"));
    value("opencl_2") = has("-cl-std=CL2.0");
    REQUIRE((description->format == ZE_MODULE_FORMAT_IL_SPIRV) == (read_at<uint32_t>(code, 0) == 0x07230203));
    *log = (ze_module_build_log_handle_t)create(Log{"the double's build log"});
    if (description->format == ZE_MODULE_FORMAT_NATIVE) return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
    if (value("unbuildable")) return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
    auto program = std::make_unique<Program>(gpu(device), reach_of(gpu(device)), code);
    return *module = (ze_module_handle_t)create(Module{std::move(program), has("-ze-take-global-address")}), SUCCESS;
  };
  t.pfnDestroy = [](auto module) { RELEASE; REQUIRE(get<Module>(module).kernels == 0); return destroy<Module>(module), status; };
  t.pfnGetProperties = [](auto module, auto *properties) {
    CALL("module");
    REQUIRE(properties->stype == ZE_STRUCTURE_TYPE_MODULE_PROPERTIES);
    return get<Module>(module), properties->flags = ZE_MODULE_PROPERTY_FLAG_IMPORTS, SUCCESS;
  };
  t.pfnDynamicLink = [](uint32_t count, auto *modules, ze_module_build_log_handle_t *log) {
    CALL("module");
    REQUIRE(count == 1);
    get<Module>(*modules), *log = (ze_module_build_log_handle_t)create(Log{"unresolved: __kmpc_target_init"});
    return value("unlinkable") ? ZE_RESULT_ERROR_MODULE_LINK_FAILURE : SUCCESS;
  };
  t.pfnGetGlobalPointer = [](auto module, const char *name, size_t *size, void **at) {
    CALL("module");
    auto global = get<Module>(module).program->global(name);
    if (global.first) return *size = global.second, *at = (void *)global.first, SUCCESS;
    if (value("old_driver")) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    // The compiler takes the flag with `-cl-` too, but the driver knows only the one spelling.
    return get<Module>(module).exports_globals ? ZE_RESULT_ERROR_INVALID_GLOBAL_NAME : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  })

TABLE(ModuleBuildLog, module_build_log,
  t.pfnDestroy = [](auto log) { RELEASE; return destroy<Log>(log), status; };
  t.pfnGetString = [](auto log, size_t *size, char *text) {
    CALL("module");
    return *size = 1 + snprintf(text, text ? *size : 0, "%s", get<Log>(log).text.c_str()), SUCCESS;
  })

TABLE(Kernel, kernel,
  t.pfnCreate = [](auto handle, auto *description, ze_kernel_handle_t *result) {
    CALL("module");
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_KERNEL_DESC);
    Kernel kernel{&get<Module>(handle), {description->pKernelName}};
    int count = parameters(kernel.module->program->image, description->pKernelName);
    if (count < 0) return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
    kernel.module->kernels++, kernel.launch.arguments.resize(count);
    while (count--) kernel.unset.insert(count);
    return *result = (ze_kernel_handle_t)create(kernel), SUCCESS;
  };
  t.pfnDestroy = [](auto kernel) { RELEASE; return get<Kernel>(kernel).module->kernels--, destroy<Kernel>(kernel), status; };
  t.pfnSetIndirectAccess = [](auto kernel, auto flags) { CALL("module"); return get<Kernel>(kernel).indirect = flags == 7, SUCCESS; };
  t.pfnGetProperties = [](auto kernel, auto *p) {
    CALL("module");
    REQUIRE(p->stype == ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
    p->maxSubgroupSize = 16, p->maxNumSubgroups = MAX_THREADS / 16;
    return p->numKernelArgs = get<Kernel>(kernel).launch.arguments.size(), SUCCESS;
  };
  t.pfnSetGroupSize = [](auto kernel, uint32_t x, uint32_t y, uint32_t z) {
    CALL("argument");
    if (x * y * z > MAX_THREADS) return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
    return std::ranges::copy(std::array{x, y, z}, get<Kernel>(kernel).launch.threads), SUCCESS;
  };
  t.pfnSetArgumentValue = [](auto kernel, uint32_t index, size_t size, const void *word) {
    CALL("argument");
    REQUIRE(size == 8);
    return get<Kernel>(kernel).launch.arguments.at(index) = *(const uint64_t *)word, get<Kernel>(kernel).unset.erase(index), SUCCESS;
  })

// The loader insists on every table, though lighter calls nothing in these.
#define EMPTY(name) \
  EXPORT ze_result_t empty_##name() __asm__(#name "ProcAddrTable"); \
  ze_result_t empty_##name() { return SUCCESS; }
EMPTY(zeGetCommandQueue) EMPTY(zeGetFence) EMPTY(zeGetImage) EMPTY(zeGetPhysicalMem) EMPTY(zeGetSampler) EMPTY(zeGetVirtualMem)
EMPTY(zeGetDeviceExp) EMPTY(zeGetEventExp) EMPTY(zeGetFabricEdgeExp) EMPTY(zeGetFabricVertexExp) EMPTY(zeGetImageExp) EMPTY(zeGetKernelExp)
EMPTY(zesGetDevice) EMPTY(zesGetDiagnostics) EMPTY(zesGetDriver) EMPTY(zesGetEngine) EMPTY(zesGetFabricPort) EMPTY(zesGetFan)
EMPTY(zesGetFirmware) EMPTY(zesGetFrequency) EMPTY(zesGetLed) EMPTY(zesGetMemory) EMPTY(zesGetPerformanceFactor) EMPTY(zesGetPower)
EMPTY(zesGetPsu) EMPTY(zesGetRas) EMPTY(zesGetScheduler) EMPTY(zesGetStandby) EMPTY(zesGetTemperature)
EMPTY(zetGetCommandList) EMPTY(zetGetContext) EMPTY(zetGetDebug) EMPTY(zetGetDevice) EMPTY(zetGetKernel) EMPTY(zetGetMetricGroupExp)
EMPTY(zetGetMetricGroup) EMPTY(zetGetMetric) EMPTY(zetGetMetricQueryPool) EMPTY(zetGetMetricQuery) EMPTY(zetGetMetricStreamer)
EMPTY(zetGetModule) EMPTY(zetGetTracerExp)
