// Members reached through this, through a base class and through references.
#include "check.h"

struct Base {
  long scale = 2;
};

class Vector : Base {
  int size, *data;

public:
  Vector(int *data, int size) : size(size), data(data) {
#pragma omp target enter data map(to: this[0:1], this->data[0:size])
  }
  ~Vector() {
#pragma omp target exit data map(from: data[0:size]) map(release: this[0:1])
  }
  void multiply() {
#pragma omp target
    for (int i = 0; i < size; i++) data[i] *= scale;
  }
};

struct Referrer {
  int &cell, (&row)[4];
  void add() {
#pragma omp target map(tofrom: cell) map(to: row[1:2])
    cell += row[2]++;
  }
};

static void through_references(int (&array)[4], int *&pointer) {
#pragma omp target map(tofrom: array[1:2]) map(to: pointer[0:1])
  array[2] = pointer[0]++;
}

int main() {
  int a[4] = {1, 2, 3, 4}, cell = 10, *one = &cell;
  {
    Vector vector(a, 4);
    vector.multiply();
    CHECK(a[3] == 4);
  }
  CHECK(a[3] == 8 && !present(a));

  Referrer referrer{cell, a};
  referrer.add();
  CHECK(cell == 16 && a[2] == 6 && &referrer.row == &a && &referrer.cell == &cell);
  CHECK(!present(&referrer) && !present(&cell) && !present(a + 1));

  through_references(a, one);
  CHECK(a[2] == 16 && cell == 16 && one == &cell);
}
