// The first region to need libomp runs on one of its helper threads, which must outlive it.
#include "check.h"

int main(void) {
  int sum = 0;
  for (int round = 0; round < 4; round++) {
#pragma omp target teams distribute parallel for num_teams(3) reduction(+: sum) nowait depend(inout: sum)
    for (int i = 0; i < 100; i++) sum += i;
  }
  int tasks = 0;
#pragma omp target parallel num_threads(3) map(tofrom: tasks) nowait
  for (int i = 0; i < 10; i++) {
#pragma omp task
#pragma omp atomic
    tasks += omp_get_num_threads();
  }
#pragma omp taskwait
  CHECK(sum == 4 * 4950 && tasks == 3 * 10 * 3);
}
