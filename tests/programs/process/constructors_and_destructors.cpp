// EXPECT: ^thread-local 1\nstatic 1\n(late|destructor) 1\n(late|destructor) 1$
// Kernels and mappings work in every kind of code that runs after main, and on a device that was
// not used before then. The image's own constructors run on each device.
#include <thread>

#include "check.h"

#pragma omp begin declare target
struct Seed {
  int value;
  Seed() { value = 41; }
} seed;
#pragma omp end declare target

static int kept[1];

static void offload(const char *when, int device) {
  int answer = 0;
#pragma omp target map(from: answer) device(device)
  answer = omp_is_initial_device() ? -1 : seed.value + 1;
#pragma omp target map(present, alloc: kept)
  kept[0]++;
  CHECK(kept[0] == 0 && PEEK(kept[0]) > 0);
  if (when) printf("%s %d\n", when, answer == 42), fflush(stdout);
}

struct AtEnd {
  const char *when;
  int device;
  ~AtEnd() { offload(when, device); }
};
static AtEnd as_static{"static", 1};
__attribute__((destructor)) static void destructor() { offload("destructor", 2); }
__attribute__((destructor(200))) static void late() { offload("late", 3); }

int main() {
#pragma omp target enter data map(to: kept)
  std::thread([] {
    thread_local AtEnd local{"thread-local", 0};
    offload(nullptr, local.device);
  }).join();
}
