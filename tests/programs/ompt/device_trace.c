// A trace holds each selected record once, in small buffers, with times that nest and translate.
// EXPECT: ^the last buffer came before the device's end$
#include "check.h"
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include "tool.h"

#define ENTRY_POINTS(X)                                                                            \
  X(set_trace_ompt) X(start_trace) X(pause_trace) X(flush_trace) X(stop_trace)                     \
  X(advance_buffer_cursor) X(get_record_type) X(get_record_ompt) X(get_device_time)                \
  X(translate_time) X(get_device_num_procs) X(set_trace_native)
#define DECLARE(name) static ompt_##name##_t name;
#define FIND(name) CHECK((name = (ompt_##name##_t)lookup("ompt_" #name)));
ENTRY_POINTS(DECLARE)

static ompt_device_t *device;
static ompt_record_ompt_t records[4096];
static _Atomic int count, lent;

static void request(int number, ompt_buffer_t **buffer, size_t *bytes) {
  *buffer = malloc(*bytes = 3 * sizeof(ompt_record_ompt_t) + 8);
  lent++;
}

static void complete(int number, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t at,
                     int owned) {
  CHECK(number == 0 && owned && bytes % sizeof(ompt_record_ompt_t) == 0);
  for (int more = bytes > 0; more; more = advance_buffer_cursor(device, buffer, bytes, at, &at)) {
    CHECK(get_record_type(buffer, at) == ompt_record_ompt);
    records[count++] = *get_record_ompt(buffer, at);
  }
  free(buffer);
  lent--;
}

static void initialize(int number, const char *type, ompt_device_t *handle,
                       ompt_function_lookup_t lookup, const char *documentation) {
  ENTRY_POINTS(FIND)
  device = handle;
  CHECK(get_device_num_procs(device) > 0 && !lookup("ompt_no_such_thing"));
  CHECK(set_trace_native(device, 1, 1) == ompt_set_never);
  CHECK(set_trace_ompt(device, 1, ompt_callback_work) == ompt_set_never);
  CHECK(set_trace_ompt(device, 1, 0) == ompt_set_always);
  CHECK(start_trace(device, request, complete));
}

static void finalize(int number) {
  if (count == 1 && !lent) puts("the last buffer came before the device's end");
}

static int start(ompt_function_lookup_t lookup, int initial, ompt_data_t *data) {
  SET(device_initialize, initialize);
  SET(device_finalize, finalize);
  return 1;
}

static void empty(void) {
#pragma omp target
  {}
}

static int take(void) {
  CHECK(flush_trace(device) && !lent);
  int taken = count;
  count = 0;
  return taken;
}

int main(void) {
  // A routine, and not a construct, is the first to start libomp.
  omp_target_free(omp_target_alloc(24, 0), 0);
  CHECK(take() == 2 && records[0].record.target_data_op.bytes == 24 && !records[0].target_id);

  int a[256] = {0};
  double before = omp_get_wtime();
#pragma omp target teams num_teams(2) map(tofrom : a)
  a[omp_get_team_num()] = 1;
  double after = omp_get_wtime();
  CHECK(take() == 7);
  int types[] = {ompt_callback_target, 9, 9, ompt_callback_target_submit, 9, 9, ompt_callback_target};
  int kinds[] = {0, 1, 2, 0, 3, 4, 0};
  ompt_device_time_t time = 0;
  for (int i = 0; i < 7; i++) {
    ompt_record_ompt_t *r = &records[i];
    CHECK(r->type == types[i] && r->target_id && r->target_id == records[0].target_id);
    CHECK(r->time >= time);
    time = kinds[i] ? r->record.target_data_op.end_time : i == 3 ? r->record.target_kernel.end_time : r->time;
    CHECK(time >= r->time && (!kinds[i] || r->record.target_data_op.optype == kinds[i]));
  }
  ompt_record_target_data_op_t *up = &records[2].record.target_data_op;
  CHECK(up->src_addr == a && up->bytes == sizeof a && up->src_device_num == omp_get_initial_device());
  CHECK(records[3].record.target_kernel.requested_num_teams == 2);
  CHECK(records[6].record.target.endpoint == ompt_scope_end && time <= get_device_time(device));
  // The two clocks are read one after the other, and the thread may lose its processor between.
  CHECK(translate_time(device, time) > before - 1 && translate_time(device, time) < after + 1);

  CHECK(pause_trace(device, 1));
  empty();
  CHECK(pause_trace(device, 0) && take() == 0);

  set_trace_ompt(device, 0, 0);
  set_trace_ompt(device, 1, ompt_callback_target_submit_emi);
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 1000; i++) empty();
  CHECK(take() == 1000 && records[999].type == ompt_callback_target_submit_emi);

  empty();
  CHECK(stop_trace(device) && count == 1);
  empty();
  CHECK(take() == 1 && start_trace(device, request, complete));
  empty();
}
