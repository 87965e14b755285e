// 40 sweeps of a five-point stencil over two grids: the cost of `lighter check` in kernels.
//   sweeps SIDE
#include <stdio.h>
#include <stdlib.h>

static void sweep(const double *from, double *to, long n) {
#pragma omp target teams distribute parallel for
  for (long i = 1; i < n - 1; i++)
    for (long at = i * n + 1; at < (i + 1) * n - 1; at++)
      to[at] = 0.2 * (from[at] + from[at - 1] + from[at + 1] + from[at - n] + from[at + n]);
}

int main(int argc, char **argv) {
  long n = argc == 2 ? atol(argv[1]) : 2000;
  double *u = calloc(n * n, sizeof *u), *v = calloc(n * n, sizeof *v), sum = 0;
  for (long at = 0; at < n * n; at++) u[at] = v[at] = at % 7;
#pragma omp target data map(tofrom: u[0:n * n]) map(to: v[0:n * n])
  for (int step = 0; step < 20; step++) {
    sweep(u, v, n);
    sweep(v, u, n);
  }
  for (long at = 0; at < n * n; at++) sum += u[at];
  printf("%.6g\n", sum);
  free(u);
  free(v);
}
