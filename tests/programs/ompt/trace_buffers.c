// Buffers come and go as the specification says, and records hold what it says.
// EXPECT: ^the trace had stopped$
#include "check.h"
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "tool.h"

#define ENTRY_POINTS(X)                                                                            \
  X(set_trace_ompt) X(start_trace) X(pause_trace) X(flush_trace) X(get_record_type) X(get_record_ompt)
#define DECLARE(name) static ompt_##name##_t name;
#define FIND(name) CHECK((name = (ompt_##name##_t)lookup("ompt_" #name)));
ENTRY_POINTS(DECLARE)

static ompt_device_t *device;
static pthread_t first_thread;
static int most_lent;
static size_t recommended, shortfall;
static _Atomic int lent, count, is_slow, has_begun;
static ompt_record_ompt_t last;

// Each buffer has the least size that is asked for, which holds one record.
static void request(int number, ompt_buffer_t **buffer, size_t *bytes) {
  CHECK(*bytes >= sizeof last && *bytes <= recommended && ++lent <= most_lent);
  *buffer = malloc(*bytes -= shortfall);
}

static void complete(int number, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t at, int owned) {
  CHECK(!pthread_equal(pthread_self(), first_thread) && flush_trace(device));
  has_begun = 1;
  if (is_slow) usleep(50000);
  CHECK(get_record_type(buffer, at) == (bytes ? ompt_record_ompt : ompt_record_invalid));
  if (bytes) last = *get_record_ompt(buffer, at), count++;
  free(buffer);
  lent--;
}

static void initialize(int number, const char *type, ompt_device_t *handle, ompt_function_lookup_t lookup,
                       const char *documentation) {
  ENTRY_POINTS(FIND)
  void (*get_buffer_limits)(ompt_device_t *, int *, size_t *) = (void *)lookup("ompt_get_buffer_limits");
  CHECK(get_buffer_limits);
  get_buffer_limits(device = handle, &most_lent, &recommended);
  set_trace_ompt(device, 1, 0);
  set_trace_ompt(device, 0, ompt_callback_target_emi);
  CHECK(start_trace(device, request, complete));
}

static void finalize(int number) {
  if (!pause_trace(device, 0)) puts("the trace had stopped");
}

// A tool tells a new region by its empty data.
static void target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int number, ompt_data_t *task,
                   ompt_data_t *target_task, ompt_data_t *region, const void *code) {
  CHECK(region->value == 0);
}

static int start(ompt_function_lookup_t lookup, int initial, ompt_data_t *data) {
  SET(device_initialize, initialize);
  SET(device_finalize, finalize);
  SET(target_emi, target);
  return 1;
}

static void *launch(void *unused) {
#pragma omp target teams num_teams(3)
  (void)omp_get_team_num();
  return 0;
}

void *omp_target_memset(void *, int, size_t, int);

static void routines(void) {
  ompt_record_target_data_op_t *op = &last.record.target_data_op;
  char *block = omp_target_alloc(24, 0);
  omp_target_memset(block, 7, 20, 0);
  // The headers before OpenMP 6.0 have no `ompt_target_data_memset`.
  CHECK((int)op->optype == 8 && !op->src_addr && op->dest_addr == block && op->bytes == 20);
  omp_target_free(block, 0);
}

int main(void) {
  first_thread = pthread_self();
  launch(0);
  CHECK(count == 1 && last.target_id && last.record.target_kernel.granted_num_teams == 3);
  routines();

  count = 0;
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 100; i++) launch(0);
  CHECK(flush_trace(device) && count == 100);

  // A flush waits for a buffer that another thread is handing back.
  pthread_t other;
  is_slow = 1, has_begun = 0;
  pthread_create(&other, 0, launch, 0);
  while (!has_begun) usleep(100);
  CHECK(flush_trace(device) && count == 101);
  pthread_join(other, 0);

  is_slow = 0, shortfall = 1;
  launch(0);
  CHECK(count == 101 && !lent);
}
