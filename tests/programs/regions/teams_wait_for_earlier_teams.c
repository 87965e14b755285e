// SIMULATOR-ONLY: it tests how teams are dealt to libomp's threads
// Each team waits for the one before it, also when libomp grants fewer threads than were asked for.
// ENV: OMP_NUM_THREADS=4
// ENV: OMP_NUM_THREADS=4 OMP_THREAD_LIMIT=1 KMP_WARNINGS=0
// ENV: OMP_NUM_THREADS=4 OMP_THREAD_LIMIT=2 KMP_WARNINGS=0
// ENV: OMP_NUM_THREADS=4 KMP_LIBRARY=serial
// ENV: OMP_NUM_THREADS=4 OMP_DYNAMIC=true
#include <sched.h>
#include <unistd.h>

#include "check.h"

enum { TEAMS = 200 };

int main(void) {
  alarm(30);
  int ended = 0;
#pragma omp target teams num_teams(TEAMS) map(ended)
  {
    int team = omp_get_team_num();
    while (__atomic_load_n(&ended, __ATOMIC_ACQUIRE) != team) sched_yield();
    __atomic_store_n(&ended, team + 1, __ATOMIC_RELEASE);
  }
  CHECK(ended == TEAMS);
}
