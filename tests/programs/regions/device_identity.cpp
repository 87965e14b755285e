// FLAGS: -fopenmp-version=45
// Under OpenMP 4.5 these routines are real calls. Constructors, threads and tasks get the device's answers.
#include "check.h"

#pragma omp declare target
static int here() { return omp_is_initial_device() ? -1 : omp_get_device_num(); }
int constructed_on = here();
#pragma omp end declare target

int main() {
  for (int device = 0; device < omp_get_num_devices(); device++) {
#pragma omp target device(device)
    {
      CHECK(constructed_on == device && here() == device);
#pragma omp parallel num_threads(3)
      for (int i = 0; i < 20; i++) {
#pragma omp task
        CHECK(here() == device && omp_get_level() == 1);
      }
    }
  }
#pragma omp parallel num_threads(3)
  CHECK(constructed_on == -1 && here() == -1);
}
