// What the driver doubles share: settings and counters, injected failures, handles, memory, and
// work that runs only once it is waited for. A misuse of the driver aborts the process.
//
// One table holds the settings and the counters; docs/backends.md lists them. `DOUBLE=a=1,b=2`
// fills it at start-up, and `double_get` and `double_set` reach it at any time.
#pragma once
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REQUIRE(ok) ((ok) ? (void)0 : violation(#ok, __func__, __LINE__))

[[noreturn]] inline void violation(const char *rule, const char *function, int line) {
  fprintf(stderr, "driver double: %s, line %d, requires %s\n", function, line, rule);
  abort();
}

// Nothing here is ever destroyed, so that a double serves exit handlers.
template <class T> T &forever() {
  static T *only = new T;
  return *only;
}

struct Table : std::map<std::string, long, std::less<>> {
  Table() : map{{"devices", 2}, {"peers", 1}, {"memory", 4L << 30}} {
    std::istringstream items(getenv("DOUBLE") ? getenv("DOUBLE") : "");
    for (std::string name, text; getline(items, name, '=') && getline(items, text, ',');)
      (*this)[name] = stol(text);
  }
};
inline long &value(const char *name) { return forever<Table>()[name]; }

// Every call holds the one lock, except while a kernel runs.
struct Locked : std::unique_lock<std::mutex> {
  Locked() : unique_lock(forever<std::mutex>()) {}
};
struct Unlocked {
  Unlocked() { forever<std::mutex>().unlock(); }
  ~Unlocked() { forever<std::mutex>().lock(); }
};

EXPORT long double_get(const char *name) { return Locked(), value(name); }
EXPORT void double_set(const char *name, long to) { Locked(), value(name) = to; }

// Faults for one thread: its nth call from now fails, or its nth allocation finds no memory.
// Zero is no fault. Each returns what was left of the earlier count.
inline thread_local long own_calls, own_allocations;
EXPORT long double_fail_own(long nth) { return std::exchange(own_calls, nth); }
EXPORT long double_refuse_own(long nth) { return std::exchange(own_allocations, nth); }
inline bool runs_out(long &count) { return count && !--count; }

// Counts a call of some kind, and says whether it is the one that must fail.
inline bool fails(const char *kind) {
  ++value(kind);
  bool chosen = ++value("calls") == value("fail") || runs_out(own_calls);
  value("failed") += chosen;
  return chosen;
}

// Opens a driver function. A double defines FAILURE, which an injected failure returns.
#define CALL(kind) \
  Locked locked; \
  if (fails(kind)) return FAILURE
// The same for one that gives something back, which it does even if it then reports a failure.
#define RELEASE \
  Locked locked; \
  auto status = fails("release") ? FAILURE : SUCCESS

// Handles are addresses of objects, and only live ones are accepted.
template <class T> T *create(T object) {
  value("live")++;
  return *forever<std::set<T *>>().insert(new T(std::move(object))).first;
}
template <class T, class Handle> T &get(Handle handle) {
  REQUIRE(forever<std::set<T *>>().count((T *)handle));
  return *(T *)handle;
}
template <class T, class Handle> void destroy(Handle handle) {
  T *object = &get<T>(handle);
  forever<std::set<T *>>().erase(object);
  value("live")--;
  delete object;
}

enum class Memory { Device, Global, Pinned, Managed, Registered, Kernarg };

struct Region {
  size_t size;
  Memory kind;
  int owner;
  unsigned reach;  // A bit for each device that may touch it.
  bool on_device() const { return kind == Memory::Device || kind == Memory::Global; }
};
using Regions = std::map<uintptr_t, Region>;
constexpr unsigned EVERY_DEVICE = ~0u;

// The one region that holds all of these bytes, or null.
inline Region *region_of(uintptr_t at, size_t size) {
  auto after = forever<Regions>().upper_bound(at);
  if (after == forever<Regions>().begin()) return nullptr;
  auto &[begin, region] = *--after;
  return size <= region.size && at - begin <= region.size - size ? &region : nullptr;
}

inline Region &reachable(int device, uintptr_t at, size_t size) {
  Region *within_one_allocation = region_of(at, size);
  REQUIRE(size > 0 && within_one_allocation);
  REQUIRE(within_one_allocation->reach >> device & 1);
  return *within_one_allocation;
}

inline void add_region(uintptr_t at, Region region) {
  REQUIRE(region.size > 0 && !region_of(at, 1) && !region_of(at + region.size - 1, 1));
  forever<Regions>()[at] = region;
  value("live")++;
}

inline Region remove_region(uintptr_t at, std::set<Memory> kinds) {
  auto node = forever<Regions>().extract(at);
  REQUIRE(node && kinds.count(node.mapped().kind));
  value("live")--;
  return node.mapped();
}

// Whether a launch finds no room for the `scratch` bytes that its kernel needs.
inline bool lacks_scratch() { return value("scratch") > value("memory") - value("used"); }

// Allocations touch each other, as a real driver's do, and no address is used twice.
inline uintptr_t allocate(Region region) {
  constexpr size_t ARENA = 1UL << 42, POISONED = 1 << 20;
  static auto next = (uintptr_t)mmap(nullptr, ARENA, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(next != (uintptr_t)MAP_FAILED);
  if (region.kind != Memory::Global && runs_out(own_allocations)) return value("refused")++, 0;
  if (region.kind != Memory::Global && long(std::min(region.size, ARENA)) > value("memory") - value("used")) return 0;
  value("used") += region.size;
  uintptr_t at = next;
  next += (region.size + 255) & ~255UL;
  add_region(at, region);
  memset((void *)at, 0xa5, std::min(region.size, POISONED));
  return at;
}

inline void deallocate(uintptr_t at, std::set<Memory> kinds) {
  size_t size = remove_region(at, kinds).size;
  value("used") -= size;
  // Each page goes back to the system with the last allocation on it.
  uintptr_t first = at & ~4095UL, last = (at + size + 4095) & ~4095UL;
  auto above = forever<Regions>().upper_bound(at), below = above;
  if (above != forever<Regions>().end() && above->first < last) last -= 4096;
  if (above != forever<Regions>().begin() && (--below)->first + below->second.size > first) first += 4096;
  if (first < last) madvise((void *)first, last - first, MADV_DONTNEED);
}

// Asynchronous work. Only what a wait depends on runs, so a missing dependence shows in results.
struct Work {
  std::shared_ptr<Work> after;
  std::function<void()> run;
  int polls = 0;
  long began = 0, ended = 0;  // By `clock`, which counts the microseconds of kernels.
  bool done() const { return !run; }
};
using Pending = std::shared_ptr<Work>;

inline Pending enqueue(Pending after, std::function<void()> run) {
  value("live")++;
  return std::make_shared<Work>(Work{std::move(after), std::move(run)});
}

inline bool finished(const Pending &work) { return !work || work->done(); }

inline void complete(Pending last) {
  std::vector<Pending> chain;
  for (; !finished(last); last = std::move(chain.back()->after)) chain.push_back(last);
  for (; !chain.empty(); chain.pop_back()) {
    chain.back()->began = value("clock");
    if (!value("dead")) chain.back()->run();
    chain.back()->ended = value("clock");
    chain.back()->run = nullptr;
    value("live")--;
  }
}

// Work seems to be running for the first two polls, and for as long as `hold` is set.
inline bool poll(const Pending &work) {
  if (!finished(work) && !value("hold") && ++work->polls > 2) complete(work);
  return finished(work);
}

struct Rows {
  uintptr_t to, from;
  size_t width, height = 1, to_pitch = width, from_pitch = width;
};

// Both ends are checked now, and again when the copy runs.
inline std::function<void()> copying(int device, Rows rows) {
  auto check = [=] {
    REQUIRE(rows.height > 0 && rows.to_pitch >= rows.width && rows.from_pitch >= rows.width);
    auto &to = reachable(device, rows.to, (rows.height - 1) * rows.to_pitch + rows.width);
    auto &from = reachable(device, rows.from, (rows.height - 1) * rows.from_pitch + rows.width);
    return to.kind == Memory::Registered || from.kind == Memory::Registered;
  };
  value("direct") += check();
  return [=] {
    check();
    for (size_t row = 0; row < rows.height; row++)
      memcpy((char *)rows.to + row * rows.to_pitch, (char *)rows.from + row * rows.from_pitch, rows.width);
  };
}

inline std::function<void()> filling(int device, uintptr_t at, uint32_t word, size_t count) {
  REQUIRE(at % 4 == 0);
  return [=] { reachable(device, at, 4 * count), std::fill_n((uint32_t *)at, count, word); };
}
