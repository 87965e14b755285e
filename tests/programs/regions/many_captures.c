// Teams and threads get every variable that they capture, in registers or on the stack.
#include "check.h"

int main(void) {
  int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
#pragma omp target teams num_teams(2)
#pragma omp parallel num_threads(2)
  CHECK(a == 1 && b == 2 && c == 3);
#pragma omp target teams num_teams(2)
#pragma omp parallel num_threads(2)
  CHECK(a == 1 && b == 2 && c == 3 && d == 4);
#pragma omp target teams num_teams(2)
#pragma omp parallel num_threads(2)
  CHECK(a == 1 && b == 2 && c == 3 && d == 4 && e == 5);
#pragma omp target teams num_teams(2)
#pragma omp parallel num_threads(2)
  CHECK(a == 1 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6 && g == 7 && h == 8);
}
