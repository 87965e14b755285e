// A mapping bug for `lighter check` to find: the second sweep still uses the first sweep's rate.
#include <stdio.h>

int main(void) {
  double rate[2] = {0.5, 0.5}, u[64] = {1};
#pragma omp target data map(to: rate) map(tofrom: u)
  for (int sweep = 0; sweep < 2; sweep++) {
#pragma omp target map(to: rate)
    for (int i = 1; i < 64; i++) u[i] += rate[i % 2] * u[i - 1];
    rate[1] /= 2;
  }
  printf("%g\n", u[8]);
}
