// A thread that waits for input that never comes, and so holds the lock of a C stream for good.
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static inline void *read_for_ever(void *stream) { return getc((FILE *)stream), stream; }

static inline void start_reader(void) {
  int ends[2];
  pthread_t thread;
  FILE *stream = pipe(ends) ? NULL : fdopen(ends[0], "r");
  pthread_create(&thread, NULL, read_for_ever, stream);
  while (!ftrylockfile(stream)) funlockfile(stream), usleep(1000);
}
