// The heat equation on a square plate whose edges are held at zero, by explicit finite differences.
//
// The plate starts as one sine wave in each direction. That shape only fades, at a known rate, so
// the program can check its answer. Both grids stay on the device for all of the steps.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128, CELLS = SIDE * SIDE, STEPS = 2000, REPORT_EVERY = 500 };

// The time step over the square of the cell width. The scheme is stable up to 0.25.
static const double RATE = 0.2;

static void step(const double *now, double *next) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int y = 1; y < SIDE - 1; y++)
    for (int x = 1; x < SIDE - 1; x++) {
      int at = y * SIDE + x;
      double around = now[at - 1] + now[at + 1] + now[at - SIDE] + now[at + SIDE];
      next[at] = now[at] + RATE * (around - 4 * now[at]);
    }
}

static double mean(const double *plate) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum)
  for (int at = 0; at < CELLS; at++) sum += plate[at];
  return sum / CELLS;
}

static double exact(int at, int steps) {
  double wave = M_PI / (SIDE - 1);
  return 100 * exp(-2 * wave * wave * RATE * steps) * sin(wave * (at % SIDE)) * sin(wave * (at / SIDE));
}

int main(void) {
  static double even[CELLS], odd[CELLS];
  for (int at = 0; at < CELLS; at++) even[at] = exact(at, 0);

  int on_host = 1;
#pragma omp target map(tofrom: on_host)
  on_host = omp_is_initial_device();
  printf("%d x %d plate, %d steps, on ", SIDE, SIDE, STEPS);
  if (on_host) puts("the host");
  else printf("device %d of %d\n", omp_get_default_device(), omp_get_num_devices());

#pragma omp target data map(tofrom: even) map(to: odd)
  for (int done = 2; done <= STEPS; done += 2) {
    step(even, odd);
    step(odd, even);
    if (done % REPORT_EVERY == 0) printf("step %4d: mean temperature %.3f\n", done, mean(even));
  }

  int wrong = 0;
  for (int at = 0; at < CELLS; at++) wrong += !(fabs(even[at] - exact(at, STEPS)) < 0.01);
  if (wrong) printf("WRONG: %d cells differ from the exact solution\n", wrong);
  else puts("every cell is within 0.01 of the exact solution");
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
