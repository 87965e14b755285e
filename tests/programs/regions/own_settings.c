// SIMULATOR-ONLY: LLVM's device runtime reads no variables, and lacks some of these routines
// ENV: OMP_NUM_THREADS=2 OMP_SCHEDULE=guided,5 OMP_NUM_TEAMS_DEV=3 OMP_NUM_TEAMS_DEV_1=4
// Settings cross neither from the host to a device, nor back, nor from one device to another.
#include "check.h"

static void regions(void) {
  omp_set_num_threads(7);
  omp_set_dynamic(1);
  omp_set_max_active_levels(4);
  omp_set_schedule(omp_sched_dynamic, 9);
  omp_set_default_allocator(omp_low_lat_mem_alloc);
  omp_sched_t kind = omp_sched_auto;
  int chunk = 0;
  for (int round = 0; round < 2; round++) {
#pragma omp target
    {
      omp_get_schedule(&kind, &chunk);
      CHECK(kind == omp_sched_guided && chunk == 5);
      CHECK(omp_get_max_threads() == 2 && !omp_get_dynamic() && omp_get_max_active_levels() == 1);
      CHECK(omp_get_default_allocator() == omp_default_mem_alloc);
      omp_set_num_threads(5);
      omp_set_max_active_levels(2);
      omp_set_schedule(omp_sched_static, 1);
      omp_set_default_device(3);
      CHECK(omp_get_max_threads() == 5 && omp_get_max_active_levels() == 2);
    }
#pragma omp target teams thread_limit(1)
#pragma omp parallel
    CHECK(omp_get_num_threads() == 1);
  }
  omp_get_schedule(&kind, &chunk);
  CHECK(kind == omp_sched_dynamic && chunk == 9 && omp_get_default_device() == 0);
  CHECK(omp_get_max_threads() == 7 && omp_get_dynamic() && omp_get_max_active_levels() == 4);
  CHECK(omp_get_default_allocator() == omp_low_lat_mem_alloc && omp_get_thread_limit() > 1);
}

static int teams_on(int device) {
  int teams = 0;
#pragma omp target teams reduction(+: teams) device(device)
  teams++;
  return teams;
}

int main(void) {
#pragma omp parallel num_threads(1)
  regions();
  regions();
  omp_set_num_teams(2);
#pragma omp target device(2)
  omp_set_num_teams(6);
  CHECK(teams_on(0) == 3 && teams_on(1) == 4 && teams_on(2) == 6 && omp_get_max_teams() == 2);
}
