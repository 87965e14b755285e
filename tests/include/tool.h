// Makes a program an OMPT tool. It defines `start`, which registers its callbacks with `SET`.
#pragma once

#include <omp-tools.h>

#define SET(name, function)                                                                        \
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_##name, (ompt_callback_t)function)

static int start(ompt_function_lookup_t lookup, int initial, ompt_data_t *data);

#ifndef STOP
#define STOP
#endif
static void stop(ompt_data_t *data) { STOP; }

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {start, stop, {0}};
  return &result;
}
