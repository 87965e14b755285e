// More warps than the RPC channel has ports call the host at once. Their lanes send different
// numbers of bytes to different functions, and some take no part. Two such kernels overlap.
#include "host_call.h"

#include "check.h"

enum { TEAMS = 40, THREADS = 256, CALLERS = TEAMS * THREADS, MOST_WORDS = 20 };

static long calls;

// The first word says how many there are.
static uint64_t sum(void *data) {
  uint64_t *words = data, total = 0;
  for (uint64_t i = 0; i < words[0]; i++) total += words[i];
  __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
  return total;
}

static uint64_t complement(void *data) { return ~sum(data); }

int main(void) {
  uint64_t even = (uint64_t)sum, odd = (uint64_t)complement;
  static uint64_t answers[2][CALLERS];
  for (int kernel = 0; kernel < 2; kernel++) {
    uint64_t *answer = answers[kernel];
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(THREADS) nowait map(answer[0:CALLERS])
    for (int caller = 0; caller < CALLERS; caller++) {
      uint64_t count = 1 + caller % MOST_WORDS, words[MOST_WORDS];
      for (int i = 0; i < count; i++) words[i] = i ? caller + kernel : count;
      if (caller % 5) answer[caller] = host_call(caller % 2 ? odd : even, words, 8 * count);
    }
  }
#pragma omp taskwait
  CHECK(calls == 2 * (CALLERS - CALLERS / 5));
  for (int kernel = 0; kernel < 2; kernel++)
    for (int caller = 0; caller < CALLERS; caller++) {
      uint64_t count = 1 + caller % MOST_WORDS, total = count + (count - 1) * (caller + kernel);
      CHECK(answers[kernel][caller] == (caller % 5 == 0 ? 0 : caller % 2 ? ~total : total));
    }
}
