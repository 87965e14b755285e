// libhsa-runtime64.so.1, for GPUs that are not there. Agent 1 is the host, and GPU n is n + 2.
#pragma GCC visibility push(default)
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#pragma GCC visibility pop

#include "twin.h"

namespace {
constexpr hsa_status_t SUCCESS = HSA_STATUS_SUCCESS;
#define FAILURE hsa_status_t(value("code") ? value("code") : HSA_STATUS_ERROR)
constexpr uint64_t HOST = 1;
constexpr long MI250 = 0x740c;
// Each lock gives its memory another address on the GPUs: here, with its number from this bit on.
constexpr int LOCK_BIT = 48;

// A pool's handle is its agent's times eight, plus one of these.
enum Pool { GROUP, FINE, KERNARG, COARSE };

struct Signal { hsa_signal_value_t value; Pending work; std::vector<std::weak_ptr<Work>> waiters; bool timed; };
struct Reader { const char *code; size_t size; };
struct Entry { Program *program; std::string name; };
struct Executable { std::unique_ptr<Program> program; std::map<std::string, Entry> symbols; Reader *reader; bool frozen; };
struct Queue : hsa_queue_t {
  int device;
  uint64_t written, read;
  std::vector<hsa_kernel_dispatch_packet_t> packets;
  Pending barrier, last;
  bool profiled;
};
// Locks may overlap. Those of one range are counted.
struct Lock { uintptr_t begin; size_t size; unsigned reach; int count; };
using Locks = std::map<uintptr_t, Lock>;
using Doorbells = std::map<uint64_t, Queue *>;
bool initialised;
hsa_amd_system_event_callback_t on_event;
void *event_data;

int gpu(hsa_agent_t agent) {
  REQUIRE(initialised && agent.handle > HOST && agent.handle <= HOST + value("devices"));
  return agent.handle - 2;
}
// Any `chip` but an MI250 is an MI300.
long chip() { return value("chip") ? value("chip") : MI250; }
std::string processor() { return chip() == MI250 ? "gfx90a" : "gfx942"; }
std::string isa_name() { return "amdgcn-amd-amdhsa--" + processor() + ":sramecc+:xnack" + (value("xnack") ? "+" : "-"); }

template <class T> hsa_status_t give(void *place, T result) { return memcpy(place, &result, sizeof result), SUCCESS; }
hsa_status_t give_text(void *place, const std::string &text, size_t size) { return strncpy((char *)place, text.c_str(), size), SUCCESS; }

std::function<void()> copying_bytes(int device, uintptr_t to, uintptr_t from, size_t size) {
  bool is_upload = from >> LOCK_BIT;
  uintptr_t number = (to | from) >> LOCK_BIT, host = (is_upload ? from : to) ^ number << LOCK_BIT;
  if (!number) return copying(device, {to, from, size});
  value("direct")++;
  return copying_in_place(device, is_upload ? to : from, {is_upload ? to : host, is_upload ? host : from, size}, [=] {
    Lock &lock = forever<Locks>().at(number);
    return lock.reach >> device & 1 && host >= lock.begin && host + size <= lock.begin + lock.size;
  });
}

Pending work_of(hsa_signal_t signal) {
  REQUIRE(get<Signal>(signal.handle).work || get<Signal>(signal.handle).value == 0);  // Else a deadlock.
  return get<Signal>(signal.handle).work;
}

// Nothing may yet be going to read or write a signal that is set or destroyed.
void require_unused(Signal &signal) {
  if (value("dead")) complete(signal.work);
  REQUIRE(finished(signal.work));
  for (auto &waiter : std::exchange(signal.waiters, {})) REQUIRE(value("dead") || finished(waiter.lock()));
}

hsa_status_t start(Pending after, hsa_signal_t done, std::function<void()> run, bool can_fail = false) {
  Signal &signal = get<Signal>(done.handle);
  REQUIRE(signal.value == 1 && finished(signal.work));
  signal.work = enqueue(after, [=, &signal] {
    run();
    if (!value("dead")) signal.value = can_fail && std::exchange(value("bad_copy"), 0) ? -1 : 0;
  });
  return SUCCESS;
}

hsa_status_t start_copy(std::function<void()> copy, uint32_t count, const hsa_signal_t *after, hsa_signal_t done) {
  REQUIRE(count <= 1 && (count || !after));
  start(count ? work_of(*after) : nullptr, done, copy, true);
  if (count) get<Signal>(after->handle).waiters.push_back(work_of(done));
  return SUCCESS;
}

// Code objects from version 5 on put the hidden arguments in 256 bytes after the others.
void dispatch(Queue &queue, const hsa_kernel_dispatch_packet_t &packet) {
  Entry &kernel = get<Entry>(packet.kernel_object);
  const std::string &descriptor = kernel.program->elf.symbols.at(kernel.name).bytes;
  size_t size = read_at<uint32_t>(descriptor, 8), hidden = size >= 256 ? size - 256 : size;
  REQUIRE(kernel.program->device == queue.device && packet.setup >= 1 && packet.setup <= 3 && !packet.reserved0 && !packet.reserved2);
  REQUIRE(packet.group_segment_size >= read_at<uint32_t>(descriptor, 0) && packet.private_segment_size >= read_at<uint32_t>(descriptor, 4));
  value("stack") = packet.private_segment_size;
  value("launch")++, value("shared") = packet.group_segment_size - read_at<uint32_t>(descriptor, 0);
  start(queue.barrier, packet.completion_signal, [=, device = queue.device] {
    auto *bytes = (const char *)packet.kernarg_address;
    REQUIRE((uintptr_t)bytes % 16 == 0 && reachable(device, (uintptr_t)bytes, std::max(size, 1UL)).kind == Memory::Kernarg);
    Launch launch{kernel.name.substr(0, kernel.name.size() - 3), {(uint64_t *)bytes, (uint64_t *)(bytes + hidden)}};
    for (int axis : {0, 1, 2}) {
      uint32_t threads = (&packet.workgroup_size_x)[axis], grid = (&packet.grid_size_x)[axis];
      REQUIRE(threads && grid % threads == 0 && (axis < packet.setup || grid == 1));
      launch.threads[axis] = threads, launch.blocks[axis] = grid / threads;
      if (hidden == size) continue;
      auto *counts = (uint32_t *)(bytes + hidden);
      auto *sizes = (uint16_t *)(counts + 3);
      REQUIRE(counts[axis] == grid / threads && sizes[axis] == threads && sizes[3 + axis] == 0 && sizes[26] == packet.setup);
    }
    kernel.program->launching(launch)();
    hsa_amd_event_t event{HSA_AMD_GPU_MEMORY_FAULT_EVENT, {{{HOST + 1 + device}, uint64_t(value("fault"))}}};
    if (value("dead")) REQUIRE(on_event && (Unlocked(), on_event(&event, event_data) == SUCCESS));
  });
  get<Signal>(packet.completion_signal.handle).timed = queue.profiled;
  queue.barrier = nullptr, queue.last = work_of(packet.completion_signal);
}

void ring(Queue &queue, uint64_t last) {
  REQUIRE(last >= queue.read && last < queue.written);
  for (; queue.read <= last; queue.read++) {
    auto &packet = queue.packets[queue.read % queue.size];
    auto &barrier = (hsa_barrier_and_packet_t &)packet;
    int type = packet.header & 0xff;
    REQUIRE(packet.header >> HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE == (HSA_FENCE_SCOPE_SYSTEM << 2 | HSA_FENCE_SCOPE_SYSTEM));
    REQUIRE(type == HSA_PACKET_TYPE_KERNEL_DISPATCH || type == HSA_PACKET_TYPE_BARRIER_AND);
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) dispatch(queue, packet);
    else if (packet.header >> HSA_PACKET_HEADER_BARRIER & 1) start(queue.last, barrier.completion_signal, [] {});
    else queue.barrier = work_of(barrier.dep_signal[0]);
    packet.header = HSA_PACKET_TYPE_INVALID;
  }
}
}  // namespace

hsa_status_t hsa_init() { CALL("query"); return (initialised = value("devices")) ? SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES; }

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
  if (status == HSA_STATUS_ERROR) return *text = "a generic error has occurred", SUCCESS;
  if (int(status) == HSA_STATUS_ERROR_MEMORY_FAULT) return *text = "an inaccessible address was accessed", SUCCESS;
  return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *place) {
  CALL("query");
  REQUIRE(initialised && attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY);
  return give<uint64_t>(place, 1000000000);
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
  CALL("query");
  for (uint64_t agent = HOST; agent <= HOST + value("devices"); agent++) visit({agent}, data);
  return SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *place) {
  CALL("query");
  if (attribute == HSA_AGENT_INFO_DEVICE) return give(place, agent.handle == HOST ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
  int device = gpu(agent);
  switch (int(attribute)) {
    case HSA_AGENT_INFO_NAME: return give_text(place, processor(), 64);
    case HSA_AMD_AGENT_INFO_CHIP_ID: return give<uint32_t>(place, chip());
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return give_text(place, "Double MI250", 64);
    case HSA_AMD_AGENT_INFO_UUID: return give_text(place, device ? "GPU-XX" : "GPU-0123456789abcdef", 21);
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: return give<uint32_t>(place, agent.handle);
    case HSA_AGENT_INFO_PROFILE: return give(place, HSA_PROFILE_BASE);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE: case HSA_AGENT_INFO_QUEUE_MIN_SIZE: return give(place, 64);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: return give(place, std::array<uint16_t, 3>{1024, 1024, 1024});
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: return give(place, 1024);
    case HSA_AGENT_INFO_GRID_MAX_DIM: return give(place, hsa_dim3_t{UINT32_MAX, UINT32_MAX, UINT32_MAX});
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return give(place, 1 << 17);
    case HSA_AGENT_INFO_VERSION_MAJOR: case HSA_AGENT_INFO_VERSION_MINOR: return give<uint16_t>(place, 1);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: return give(place, 104);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY: case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY: return give(place, 1600);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: return give(place, 32);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *), void *data) {
  CALL("query");
  return gpu(agent), visit({uint64_t(chip())}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *place) {
  CALL("query");
  REQUIRE(isa.handle == uint64_t(chip()) && attribute <= HSA_ISA_INFO_NAME);
  return attribute == HSA_ISA_INFO_NAME ? give_text(place, isa_name(), isa_name().size()) : give<uint32_t>(place, isa_name().size());
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
  CALL("query");
  for (Pool pool : agent.handle == HOST ? std::vector{COARSE, FINE, KERNARG} : std::vector{GROUP, FINE, COARSE})
    visit({8 * agent.handle + pool}, data);
  return SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t handle, hsa_amd_memory_pool_info_t attribute, void *place) {
  CALL("query");
  auto pool = Pool(handle.handle % 8);
  int flags = pool == COARSE ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT: return give(place, pool == GROUP ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE: return give<size_t>(place, pool == GROUP ? 64 << 10 : value("memory"));
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED: return give(place, pool != GROUP);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      REQUIRE(pool != GROUP);
      return give(place, flags | (pool == KERNARG ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT : 0));
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool, hsa_amd_agent_memory_pool_info_t attribute, void *place) {
  CALL("query");
  REQUIRE(attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS);
  if (gpu(agent) == gpu({pool.handle / 8})) return give(place, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
  return give(place, value("peers") ? HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
}

hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t callback, void *data) {
  CALL("query");
  return on_event = callback, event_data = data, SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t handle, size_t size, uint32_t flags, void **at) {
  CALL("allocate");
  bool on_host = handle.handle / 8 == HOST;
  auto pool = Pool(handle.handle % 8);
  REQUIRE(flags == 0 && (on_host ? pool == FINE || pool == KERNARG : pool == COARSE));
  if (size > size_t(value("memory"))) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  int owner = on_host ? -1 : gpu({handle.handle / 8});
  Memory kind = !on_host ? Memory::Device : pool == KERNARG ? Memory::Kernarg : Memory::Pinned;
  *at = (void *)allocate({size, kind, owner, on_host ? 0 : 1u << owner});
  return *at ? SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_memory_pool_free(void *at) { RELEASE; return deallocate((uintptr_t)at, {Memory::Device, Memory::Pinned, Memory::Kernarg}), status; }

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t *agents, const uint32_t *flags, const void *at) {
  CALL("access");
  REQUIRE(count && !flags && forever<Regions>().count((uintptr_t)at));
  Region &region = *region_of((uintptr_t)at, 1);
  REQUIRE(region.kind != Memory::Global && (value("peers") || !region.on_device()));
  region.reach = region.on_device() ? 1 << region.owner : 0;
  while (count--) region.reach |= 1 << gpu(agents[count]);
  return SUCCESS;
}

// It refuses a pool's memory, and pages that cannot be written.
hsa_status_t hsa_amd_memory_lock(void *at, size_t size, hsa_agent_t *agents, int count, void **on_gpu) {
  CALL("lock");
  REQUIRE(size && !agents == !count);
  if (region_of((uintptr_t)at, 1) || madvise((void *)((uintptr_t)at & ~4095UL), 1, MADV_POPULATE_WRITE)) return HSA_STATUS_ERROR;
  uintptr_t number = ++value("lock_number");
  for (auto &[other, lock] : forever<Locks>())
    if (lock.begin == (uintptr_t)at && lock.size == size) number = other;
  Lock &lock = forever<Locks>().try_emplace(number, Lock{(uintptr_t)at, size, count ? 0 : EVERY_DEVICE}).first->second;
  while (count--) lock.reach |= 1 << gpu(agents[count]);
  return lock.count++, value("live")++, *on_gpu = (char *)at + (number << LOCK_BIT), SUCCESS;
}

// It knows a lock by its first address alone, and undoes none if two begin there.
hsa_status_t hsa_amd_memory_unlock(void *at) {
  RELEASE;
  auto begins_here = [&](auto &entry) { return entry.second.begin == (uintptr_t)at; };
  REQUIRE(std::ranges::count_if(forever<Locks>(), begins_here) == 1);
  auto lock = std::ranges::find_if(forever<Locks>(), begins_here);
  if (!--lock->second.count) forever<Locks>().erase(lock);
  return value("live")--, status;
}

hsa_status_t hsa_amd_pointer_info(const void *pointer, hsa_amd_pointer_info_t *info, void *(*allocator)(size_t), uint32_t *count, hsa_agent_t **agents) {
  CALL("pointer");
  REQUIRE(info->size >= sizeof *info);
  uintptr_t at = (uintptr_t)pointer;
  unsigned reach = 0;
  *info = {info->size, HSA_EXT_POINTER_TYPE_UNKNOWN};
  for (auto &[number, lock] : forever<Locks>())
    if (at - lock.begin < lock.size)
      reach = lock.reach, *info = {info->size, HSA_EXT_POINTER_TYPE_LOCKED, (void *)(lock.begin + (number << LOCK_BIT)), (void *)lock.begin, lock.size};
  if (Region *region = region_of(at, 1)) {
    auto *begin = (void *)(--forever<Regions>().upper_bound(at))->first;
    reach = region->reach, *info = {info->size, HSA_EXT_POINTER_TYPE_HSA, begin, begin, region->size};
  }
  if (info->type == HSA_EXT_POINTER_TYPE_UNKNOWN || !allocator) return SUCCESS;
  *count = 0, *agents = (hsa_agent_t *)allocator(value("devices") * sizeof **agents);
  for (int device = 0; device < value("devices"); device++)
    if (reach >> device & 1) (*agents)[(*count)++] = {HOST + 1 + device};
  return SUCCESS;
}

hsa_status_t hsa_amd_memory_fill(void *at, uint32_t word, size_t count) {
  CALL("fill");
  return filling(std::max(region_of((uintptr_t)at, 1)->owner, 0), (uintptr_t)at, word, count)(), SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size,
                                       uint32_t count, const hsa_signal_t *after, hsa_signal_t done) {
  CALL("copy");
  REQUIRE(gpu(to_agent) == gpu(from_agent));
  return start_copy(copying_bytes(gpu(to_agent), (uintptr_t)to, (uintptr_t)from, size), count, after, done);
}

hsa_status_t hsa_amd_memory_async_copy_rect(const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset, const hsa_pitched_ptr_t *from,
                                            const hsa_dim3_t *from_offset, const hsa_dim3_t *range, hsa_agent_t agent,
                                            hsa_amd_copy_direction_t direction, uint32_t count, const hsa_signal_t *after, hsa_signal_t done) {
  CALL("copy");
  Rows rows{(uintptr_t)to->base, (uintptr_t)from->base, range->x, range->y, to->pitch, from->pitch};
  REQUIRE(range->z == 1 && !(to_offset->x | to_offset->y | to_offset->z | from_offset->x | from_offset->y | from_offset->z));
  REQUIRE((rows.to | rows.from | rows.to_pitch | rows.from_pitch) % 4 == 0);
  REQUIRE(direction == (region_of(rows.to, 1)->on_device() ? hsaHostToDevice : 0) + (region_of(rows.from, 1)->on_device() ? hsaDeviceToHost : 0));
  return start_copy(copying(gpu(agent), rows), count, after, done);
}

hsa_status_t hsa_signal_create(hsa_signal_value_t initial, uint32_t count, const hsa_agent_t *, hsa_signal_t *signal) {
  CALL("event");
  REQUIRE(count == 0);
  return signal->handle = (uint64_t)create(Signal{initial}), SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  RELEASE;
  return require_unused(get<Signal>(signal.handle)), destroy<Signal>(signal.handle), status;
}

void hsa_signal_store_screlease(hsa_signal_t handle, hsa_signal_value_t to) {
  Locked locked;
  if (forever<Doorbells>().count(handle.handle)) return ring(*forever<Doorbells>()[handle.handle], to);
  Signal &signal = get<Signal>(handle.handle);
  if (signal.value >= 0) require_unused(signal);
  signal.value = to, signal.work = nullptr, signal.timed = false;
}

hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) {
  Locked locked;
  return poll(get<Signal>(signal.handle).work), get<Signal>(signal.handle).value;
}

// Even a blocked wait spins: for its first 200 microseconds, and then for all but whole milliseconds.
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t bound, uint64_t timeout,
                                             hsa_wait_state_t state) {
  Locked locked;
  REQUIRE(condition == HSA_SIGNAL_CONDITION_LT && bound == 1);
  value("wait")++;
  long waited = let_pass(timeout / 1000), slept = state == HSA_WAIT_STATE_BLOCKED && waited > 200 ? (waited - 200) / 1000 * 1000 : 0;
  value("spun_us") += waited - slept;
  if (!value("running_us")) complete(work_of(signal));
  return get<Signal>(signal.handle).value;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *),
                              void *, uint32_t, uint32_t, hsa_queue_t **result) {
  CALL("stream");
  REQUIRE(on_error && size >= 64 && (size & (size - 1)) == 0 && type == HSA_QUEUE_TYPE_MULTI);
  auto *queue = new Queue{{.type = type, .size = size}, gpu(agent)};
  queue->packets.resize(size, {HSA_PACKET_TYPE_INVALID});
  queue->base_address = queue->packets.data();
  forever<Doorbells>()[queue->doorbell_signal.handle = (uint64_t)queue] = queue;
  return *result = queue, SUCCESS;
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enable) {
  CALL("event");
  return forever<Doorbells>().at((uint64_t)queue)->profiled = enable, SUCCESS;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t agent, hsa_signal_t handle, hsa_amd_profiling_dispatch_time_t *time) {
  CALL("event");
  Signal &signal = get<Signal>(handle.handle);
  REQUIRE(gpu(agent) >= 0 && signal.timed && finished(signal.work));
  return *time = {signal.work->began * 1000UL, signal.work->ended * 1000UL}, SUCCESS;
}

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t *queue, uint64_t count) {
  return Locked(), (forever<Doorbells>().at((uint64_t)queue)->written += count) - count;
}
uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) { return Locked(), +forever<Doorbells>().at((uint64_t)queue)->read; }

hsa_status_t hsa_code_object_reader_create_from_memory(const void *code, size_t size, hsa_code_object_reader_t *reader) {
  CALL("module");
  return reader->handle = (uint64_t)create(Reader{(const char *)code, size}), SUCCESS;
}
hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) { RELEASE; return destroy<Reader>(reader.handle), status; }

hsa_status_t hsa_executable_create_alt(hsa_profile_t profile, hsa_default_float_rounding_mode_t, const char *, hsa_executable_t *executable) {
  CALL("module");
  REQUIRE(profile == HSA_PROFILE_BASE);
  return executable->handle = (uint64_t)create(Executable{}), SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t agent, hsa_code_object_reader_t reader,
                                                   const char *, hsa_loaded_code_object_t *) {
  CALL("module");
  Executable &executable = get<Executable>(handle.handle);
  executable.reader = &get<Reader>(reader.handle);
  std::string code(executable.reader->code, executable.reader->size);
  uint32_t flags = read_at<Elf64_Ehdr>(code, 0).e_flags;
  REQUIRE(!executable.frozen && (flags & 0xff) == (chip() == MI250 ? 0x3f : 0x4c));
  REQUIRE((flags & 0x300) != (value("xnack") ? 0x200 : 0x300) && (flags & 0xc00) != 0x800);
  return executable.program = std::make_unique<Program>(gpu(agent), 1u << gpu(agent), code), SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *) { CALL("module"); return get<Executable>(executable.handle).frozen = true, SUCCESS; }

hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
  RELEASE;
  Executable &executable = get<Executable>(handle.handle);
  if (executable.reader) get<Reader>(executable.reader);
  for (auto &[name, symbol] : executable.symbols) forever<std::set<Entry *>>().erase(&symbol);
  return destroy<Executable>(handle.handle), status;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char *name, const hsa_agent_t *agent, hsa_executable_symbol_t *symbol) {
  CALL("module");
  auto &[program, symbols, reader, frozen] = get<Executable>(handle.handle);
  REQUIRE(frozen && gpu(*agent) == program->device);
  if (!program->elf.symbols.count(name) || program->elf.symbols.at(name).is_function) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  Entry *entry = &symbols.try_emplace(name, Entry{program.get(), name}).first->second;
  forever<std::set<Entry *>>().insert(entry);
  return symbol->handle = (uint64_t)entry, SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute, void *place) {
  CALL("module");
  auto &[program, name] = get<Entry>(symbol.handle);
  bool is_kernel = name.ends_with(".kd");
  if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_TYPE) return give(place, is_kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
  REQUIRE(is_kernel == (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT));
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: return give(place, symbol.handle);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: return give(place, program->global(name).first);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: return give<uint32_t>(place, program->global(name).second);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}
