// An image on a double, and what is checked when one of its kernels is launched.
#pragma once
#include "world.h"

template <class T> T read_at(const std::string &bytes, size_t offset) {
  REQUIRE(offset + sizeof(T) <= bytes.size());
  T result;
  memcpy(&result, bytes.data() + offset, sizeof result);
  return result;
}

struct Launch {
  std::string kernel;
  std::vector<uint64_t> arguments;
  uint32_t blocks[3], threads[3];
  unsigned shared_bytes = 0;
  // Whether it runs the image's constructors or destructors.
  bool is_structor() const { return kernel.ends_with("init") || kernel.ends_with("fini"); }
};

class Image {
 public:
  const int device;

  explicit Image(int device) : device(device) {}
  virtual ~Image() = default;

  std::function<void()> launching(Launch launch) {
    uint64_t threads = 1, blocks = 1;
    for (int axis : {0, 1, 2}) threads *= launch.threads[axis], blocks *= launch.blocks[axis];
    REQUIRE(threads >= 1 && threads <= 1024 && blocks >= 1);
    REQUIRE(!launch.is_structor() || (launch.arguments.empty() && blocks * threads == 1));
    value("threads") = threads, value("blocks") = blocks;
    // It counts as running for as long as the work holds this.
    std::shared_ptr<void> guard((running++, this), [](Image *image) { image->running--; });
    return [this, launch, guard] { run(launch); };
  }

 protected:
  // The addresses of the globals that lighter has asked for.
  std::map<std::string, uintptr_t> globals;
  // Launches that have not ended. An image must not be unloaded under them.
  int running = 0;

  // The bytes of a kernel's environment; none if it has none.
  virtual std::string environment_of(const std::string &kernel) const = 0;
  virtual void execute(const Launch &launch) = 0;

 private:
  void run(const Launch &launch) {
    if (value("fault")) return void(value("dead") = 1);
    if (launch.is_structor()) return value(launch.kernel.ends_with("init") ? "init" : "fini")++, execute(launch);
    check_environment(launch);
    publish("__omp_rtl_device_memory_pool", 8, "heap");
    publish("__omp_rtl_device_environment", 24, "indirect_table");
    publish("__omp_rtl_device_environment", 32, "indirect_count");
    value("clock") += value("kernel_us");
    execute(launch);
  }

  // Shows a word of one of the device runtime's globals, if lighter has asked for that.
  void publish(const char *global, size_t offset, const char *counter) {
    if (globals.count(global)) value(counter) = *(long *)(globals[global] + offset);
  }

  void check_environment(const Launch &launch) {
    std::string environment = environment_of(launch.kernel);
    if (environment.empty()) return;
    int32_t most = read_at<int32_t>(environment, 8);
    REQUIRE(most <= 0 || launch.threads[0] <= uint32_t(most));
    size_t buffer = size_t(read_at<uint32_t>(environment, 20)) * read_at<uint32_t>(environment, 24);
    if (!buffer) return;
    reachable(device, launch.arguments.at(0), 16);
    auto *words = (uint64_t *)launch.arguments[0];
    REQUIRE(words[0] == 0 && reachable(device, words[1], buffer).on_device());
    memset((void *)words[1], 0x5a, buffer);
    value("reductions")++;
  }
};
