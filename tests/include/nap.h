// A sleep that a kernel can take on an NVIDIA GPU too, where there is no libc.
#pragma once

#include <unistd.h>

// Returns 0. A GPU sleeps for a millisecond at most.
static inline int nap(unsigned microseconds) {
#ifdef __NVPTX__
  __asm__ volatile("nanosleep.u32 %0;" : : "r"(1000 * microseconds));
  return 0;
#else
  return usleep(microseconds);
#endif
}
