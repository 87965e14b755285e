// The size of this process in memory.
#pragma once

#include <unistd.h>

#include "check.h"

static inline long resident_bytes(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

// Unlike getrusage's figure, this one owes nothing to the process that started this one.
static inline long peak_kilobytes(void) {
  long kilobytes = -1;
  char line[256];
  FILE *file = fopen("/proc/self/status", "r");
  while (file && fgets(line, sizeof line, file)) sscanf(line, "VmHWM: %ld", &kilobytes);
  CHECK(kilobytes >= 0);
  fclose(file);
  return kilobytes;
}
