// Each device has its own statically initialised copy of declare-target globals; link variables
// and attached global pointers work per device, and delete cannot remove a global.
#include "check.h"

enum { N = 4 };
int counter = 7, *cursor, linked[N];
#pragma omp declare target to(counter, cursor) link(linked)
static int total(void) { return counter + linked[N - 1] + cursor[N - 1]; }

int main(void) {
  int devices = omp_get_num_devices(), data[N] = {0};
  CHECK(devices > 0);
  counter = -1;
  cursor = data;
  for (int d = 0; d < devices; d++) {
#pragma omp target device(d)
    counter += d;
#pragma omp target exit data map(delete: counter) device(d)
    CHECK(omp_target_is_present(&counter, d) && !omp_target_is_present(linked, d));
    linked[N - 1] = 100 * (d + 1);
    data[N - 1] = 10000 * (d + 1);
#pragma omp target enter data map(to: linked, cursor[0:N]) device(d)
  }
  for (int d = 0; d < devices; d++) {
    int got = 0;
#pragma omp target map(from: got) device(d)
    got = total();
    CHECK(got == 7 + d + 10100 * (d + 1));
#pragma omp target update from(counter) device(d)
#pragma omp target exit data map(release: linked, cursor[0:N]) device(d)
    CHECK(counter == 7 + d && cursor == data);
    CHECK(!omp_target_is_present(linked, d) && !omp_target_is_present(data, d));
  }
}
