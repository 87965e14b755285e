// An update moves exactly what it names, and changes no count.
#include "check.h"

int main(void) {
  int a[8] = {0}, absent[2] = {5, 5}, none = 0;
  struct { int x, y, z, *data; } s = {0, 0, 0, a};
#pragma omp target enter data map(to: s, s.data[0:8])
  for (int i = 0; i < 8; i++) a[i] = 1;
  s.x = s.y = s.z = 1;
#pragma omp target update to(a[2:3], absent, s.x, s.z)
#pragma omp target update to(a[0:none])
#pragma omp target update to(s.data[7:1])
#pragma omp target update to(a) if(none)
  for (int i = 0; i < 8; i++) CHECK(PEEK(a[i]) == ((i >= 2 && i < 5) || i == 7));
  CHECK(PEEK(s.x) == 1 && PEEK(s.y) == 0 && PEEK(s.z) == 1 && !present(absent));

  s.x = 9;
#pragma omp target update from(present: a[0:3], s.y) to(s.x)
  CHECK(a[0] == 0 && a[2] == 1 && a[5] == 1 && s.y == 0 && PEEK(s.x) == 9);
#pragma omp target exit data map(release: s, s.data[0:8])
  CHECK(!present(&s) && !present(a));
}
