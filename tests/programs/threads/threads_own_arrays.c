// Eight host threads each enter, update and exit their own row of one matrix, moving over all
// devices. Rows touch in memory, so a lookup that is off by one finds a neighbour's mapping.
#include "check.h"

enum { THREADS = 8, N = 61, ROUNDS = 3000 };
static int rows[THREADS][N];

int main(void) {
  int devices = omp_get_num_devices();
  CHECK(devices > 0);
#pragma omp parallel num_threads(THREADS)
  for (int r = 0; r < ROUNDS; r++) {
    int t = omp_get_thread_num(), dev = (t / 2 + r) % devices, *row = rows[t];
#pragma omp target enter data map(alloc: row[0:N]) device(dev)
    for (int i = 0; i < N; i++) row[i] = t * 100000 + r + i;
#pragma omp target update to(row[0:N]) device(dev)
#pragma omp target map(present, alloc: row[0:N]) device(dev)
    for (int i = 0; i < N; i++) row[i] *= 2;
#pragma omp target exit data map(from: row[0:N]) device(dev)
    for (int i = 0; i < N; i++) CHECK(row[i] == 2 * (t * 100000 + r + i));
    CHECK(!omp_target_is_present(row, dev));
  }
}
