// The ways in which C++ programs offload.
#include <array>
#include <complex>
#include <vector>

#include "workload.h"

// An array that is on the device for as long as it lives.
template <class T> struct Mirrored {
  T *data;
  size_t size;

  explicit Mirrored(size_t size) : data(new T[size]()), size(size) {
#pragma omp target enter data map(to: this[:1], data[:size])
  }
  ~Mirrored() {
#pragma omp target exit data map(delete: data[:size], this[:1])
    delete[] data;
  }
  void bump() {
#pragma omp target
    data[size - 1]++;
  }
};

// A temporary's life: constructor, one kernel, destructor.
static double temporary() {
  TIMED(Mirrored<long> a(20); a.bump(); if (reps == 9) CHECK(PEEK(a.data[19]) == 1));
  return secs / reps;
}

static double member_function() {
  Mirrored<long> a(2000);
  TIMED(a.bump());
  CHECK(PEEK(a.data[1999]) == reps);
  return secs / reps;
}

template <class Body> static void on_device(Body body) {
#pragma omp target
  body();
}

// As in a portability layer: a closure with three device pointers and two numbers.
static double lambda_by_value() {
  Mirrored<long> a(100), b(100), c(100);
  long *x = (long *)mapped(a.data), *y = (long *)mapped(b.data), *z = (long *)mapped(c.data), n = 7, step = 1;
  TIMED(on_device([=] { x[n] += y[n] + z[n] + step; }));
  CHECK(PEEK(a.data[7]) == reps);
  return secs / reps;
}

static double lambda_by_reference() {
  long sum = 0, step = 1, table[16] = {};
  auto body = [&] { sum += step + table[3]; };
#pragma omp target enter data map(to: sum, step, table)
  TIMED(PRAGMA(omp target) body());
  CHECK(PEEK(sum) == reps);
  return secs / reps;
}

static double vector_data() {
  std::vector<double> x(40, 1), y(40);
  double *from = x.data(), *to = y.data();
  TIMED(PRAGMA(omp target map(to: from[:x.size()]) map(tofrom: to[:y.size()])) to[5] += from[5]);
  CHECK(y[5] == reps);
  return secs / reps;
}

static double by_reference() {
  std::array<std::complex<double>, 8> values{};
  auto &alias = values;
  TIMED(PRAGMA(omp target map(tofrom: alias)) alias[2] += 1);
  CHECK(values[2].real() == reps);
  return secs / reps;
}

struct Row {
  size_t size;
  float *values;
};
#pragma omp declare mapper(Row row) map(row, row.values[:row.size])

// 200 rows of different lengths through a mapper; per row.
static double vector_of_rows() {
  std::vector<Row> rows;
  for (size_t i = 0; i < 200; i++) rows.push_back({1 + i % 37, new float[1 + i % 37]()});
  Row *first = rows.data();
  TIMED(PRAGMA(omp target map(tofrom: first[:200])) first[199].values[0]++);
  CHECK(rows[199].values[0] == reps);
  return secs / reps / 200;
}

static const Workload workloads[] = {
  WORKLOAD(temporary), WORKLOAD(member_function), WORKLOAD(lambda_by_value), WORKLOAD(lambda_by_reference),
  WORKLOAD(vector_data), WORKLOAD(by_reference), WORKLOAD(vector_of_rows), {},
};

int main(int argc, char **argv) { return run_workload(workloads, argc, argv); }
