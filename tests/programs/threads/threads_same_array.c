// Eight host threads map one read-only table at once, so its reference count keeps crossing
// zero. Every kernel must see a fully copied table, and nothing may stay mapped.
#include "check.h"

enum { N = 16384, ROUNDS = 3000 };
static int table[N];

int main(void) {
  for (int i = 0; i < N; i++) table[i] = 3 * i + 1;
#pragma omp parallel num_threads(8)
  for (int r = 0; r < ROUNDS; r++) {
    int k = (r * 7919 + omp_get_thread_num()) % N, got = 0, last = 0;
#pragma omp target map(to: table) map(from: got, last)
    {
      got = table[k];
      last = table[N - 1];
    }
    CHECK(got == 3 * k + 1 && last == 3 * (N - 1) + 1);
  }
  CHECK(!omp_target_is_present(table, omp_get_default_device()));
}
