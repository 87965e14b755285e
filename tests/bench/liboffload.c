// liboffload's functions. The variable IMAGE names a library built from fixtures/offload/kernels.c.
#include <stdbool.h>

#include <OffloadAPI.h>

#include "workload.h"

static ol_device_handle_t device;
static ol_queue_handle_t queue;
static ol_program_handle_t program;
static ol_symbol_handle_t add;
static char image[1 << 20], bytes[200];
static size_t image_size;
static struct { long *data, count; } arguments = {0, 1};
static const ol_kernel_launch_size_args_t one = {1, {1, 1, 1}, {1, 1, 1}, 0};

static bool take_if_it_runs_the_image(ol_device_handle_t candidate, void *unused) {
  bool valid = false;
  if (!olIsValidBinary(candidate, image, image_size, &valid) && valid) device = candidate;
  return !device;
}

void start_device(void) {
  FILE *file = fopen(getenv("IMAGE"), "rb");
  CHECK(file && (image_size = fread(image, 1, sizeof image, file)));
  CHECK(!olInit() && !olIterateDevices(take_if_it_runs_the_image, NULL) && device);
  CHECK(!olCreateQueue(device, &queue) && !olCreateProgram(device, image, image_size, &program));
  CHECK(!olGetSymbol(program, "add", OL_SYMBOL_KIND_KERNEL, &add));
  CHECK(!olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, 4096, (void **)&arguments.data));
}

// Defines a workload of calls, none of which may fail.
#define CALLS(name, ...) \
  static double name(void) { \
    union { void *block; size_t size; char text[256]; ol_queue_handle_t queue; ol_event_handle_t event; \
            ol_program_handle_t program; ol_symbol_handle_t symbol; } out; \
    opaque(&out); \
    TIMED(CHECK(!(__VA_ARGS__))); \
    CHECK(!olSyncQueue(queue)); \
    return secs / reps; \
  }
#define LAUNCH(on) olLaunchKernel(on, device, add, &arguments, sizeof arguments, &one)
#define COPY(on) olMemcpy(on, arguments.data, device, bytes, device, sizeof bytes)
CALLS(device_info, olGetDeviceInfo(device, OL_DEVICE_INFO_NAME, sizeof out.text, out.text))
CALLS(mem_alloc, olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, 500, &out.block) || olMemFree(out.block))
CALLS(mem_info, olGetMemInfo(arguments.data, OL_MEM_INFO_SIZE, sizeof out.size, &out.size))
CALLS(mem_copy, COPY(NULL))
CALLS(mem_fill, olMemFill(queue, arguments.data, 4, "abcd", 400) || olSyncQueue(queue))
CALLS(launch, LAUNCH(NULL))
CALLS(launch_queued, LAUNCH(queue))
CALLS(launch_and_wait, LAUNCH(queue) || olSyncQueue(queue))
CALLS(copy_launch_wait, COPY(queue) || LAUNCH(queue) || olSyncQueue(queue))
CALLS(event, olCreateEvent(queue, &out.event) || olSyncEvent(out.event) || olDestroyEvent(out.event))
CALLS(create_queue, olCreateQueue(device, &out.queue) || olDestroyQueue(out.queue))
CALLS(get_symbol, olGetSymbol(program, "add", OL_SYMBOL_KIND_KERNEL, &out.symbol))
CALLS(create_program, olCreateProgram(device, image, image_size, &out.program) || olDestroyProgram(out.program))

static const Workload workloads[] = {
  WORKLOAD(device_info), WORKLOAD(mem_alloc), WORKLOAD(mem_info), WORKLOAD(mem_copy), WORKLOAD(mem_fill),
  WORKLOAD(launch), WORKLOAD(launch_queued), WORKLOAD(launch_and_wait), WORKLOAD(copy_launch_wait),
  WORKLOAD(event), WORKLOAD(create_queue), WORKLOAD(get_symbol), WORKLOAD(create_program), {0},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
