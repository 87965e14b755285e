// Conjugate gradients for Poisson's equation on a square, with the matrix in compressed rows.
//   cg SIDE SOLVES
#include <math.h>

#include "check.h"

typedef struct { int n, *start, *column; double *value; } Matrix;

static Matrix laplacian(int side) {
  int n = side * side, used = 0;
  Matrix m = {n, calloc(n + 1, sizeof(int)), calloc(5 * n, sizeof(int)), calloc(5 * n, sizeof(double))};
  for (int row = 0; row < n; row++) {
    int x = row % side, near[] = {row - side, x ? row - 1 : -1, row, x + 1 < side ? row + 1 : -1, row + side};
    for (int k = 0; k < 5; k++)
      if (near[k] >= 0 && near[k] < n) m.column[used] = near[k], m.value[used++] = k == 2 ? 4 : -1;
    m.start[row + 1] = used;
  }
  return m;
}

static void multiply(const Matrix *m, const double *x, double *y) {
  int n = m->n, *start = m->start, *column = m->column;
  double *value = m->value;
#pragma omp target teams distribute parallel for map(to: x[:n], start[:n + 1]) map(from: y[:n])
  for (int row = 0; row < n; row++) {
    double sum = 0;
    for (int k = start[row]; k < start[row + 1]; k++) sum += value[k] * x[column[k]];
    y[row] = sum;
  }
}

static double dot(int n, const double *x, const double *y) {
  double sum = 0;
#pragma omp target teams distribute parallel for map(to: x[:n], y[:n]) reduction(+: sum)
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}

// y = a x + b y
static void combine(int n, double a, const double *x, double b, double *y) {
#pragma omp target teams distribute parallel for map(to: x[:n]) map(tofrom: y[:n])
  for (int i = 0; i < n; i++) y[i] = a * x[i] + b * y[i];
}

// Finds the x whose product is all ones. `work` holds three vectors.
static void solve(const Matrix *m, double *x, double *work) {
  int n = m->n;
  double *r = work, *p = work + n, *q = work + 2 * n;
  for (int i = 0; i < n; i++) x[i] = 0, r[i] = p[i] = 1;
#pragma omp target data map(tofrom: x[:n]) map(to: r[:n], p[:n]) map(alloc: q[:n])
  for (double before = dot(n, r, r), after; before > 1e-14; before = after) {
    multiply(m, p, q);
    double step = before / dot(n, p, q);
    combine(n, step, p, 1, x);
    combine(n, -step, q, 1, r);
    after = dot(n, r, r);
    combine(n, 1, r, after / before, p);
  }
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  Matrix m = laplacian(atoi(argv[1]));
  int n = m.n, *start = m.start, *column = m.column;
  double *value = m.value, *x = calloc(n, sizeof *x), *work = calloc(3 * n, sizeof *work);
#pragma omp target data map(to: start[:n + 1], column[:start[n]], value[:start[n]])
  {
    for (int solves = atoi(argv[2]); solves > 0; solves--) solve(&m, x, work);
    multiply(&m, x, work);
  }
  for (int i = 0; i < n; i++) CHECK(fabs(work[i] - 1) < 1e-6);
}
