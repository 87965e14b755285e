// 4000 nowait regions in eight depend chains, with nowait enter, update and exit and with host
// tasks in between. The arithmetic does not commute, so any reordering changes the result.
#include "check.h"

enum { CHAINS = 8, STEPS = 500 };
static unsigned value[CHAINS], want[CHAINS];

int main(void) {
  int devices = omp_get_num_devices();
  CHECK(devices > 0);
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int c = 0; c < CHAINS; c++) {
    unsigned *v = &value[c];
    int dev = c % devices;
#pragma omp target enter data map(to: v[0:1]) device(dev) depend(out: v[0]) nowait
    for (unsigned s = 0; s < STEPS; s++) {
#pragma omp target map(alloc: v[0:1]) device(dev) depend(inout: v[0]) nowait
      v[0] = v[0] * 31 + s + c;
      want[c] = want[c] * 31 + s + c;
      if (s % 50 != 7) continue;
#pragma omp target update from(v[0:1]) device(dev) depend(inout: v[0]) nowait
#pragma omp task depend(inout: v[0])
      v[0] ^= 0x5a5a;
#pragma omp target update to(v[0:1]) device(dev) depend(inout: v[0]) nowait
      want[c] ^= 0x5a5a;
    }
#pragma omp target exit data map(from: v[0:1]) device(dev) depend(inout: v[0]) nowait
  }
  for (int c = 0; c < CHAINS; c++) CHECK(value[c] == want[c]);
  for (int c = 0; c < CHAINS; c++) CHECK(!omp_target_is_present(&value[c], c % devices));
}
