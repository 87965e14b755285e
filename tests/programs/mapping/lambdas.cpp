// The device's copy of a closure refers to the device's copies of what it captured.
#include "check.h"

template <class Body> static void for_each(int n, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) body(i);
}

template <class Body> static void call_private(const Body &body) {
#pragma omp target firstprivate(body)
  body();
}

template <class Body> static void call_mapped(Body &body) {
#pragma omp target map(to: body)
  body();
}

static void pointers_captured_by_value() {
  int in[8] = {1, 2, 3, 4, 5, 6, 7, 8}, out[8] = {}, *x = in, *y = out, factor = 3;
#pragma omp target data map(to: x[0:8]) map(from: y[0:8])
  {
    in[7] = -1;
    for_each(8, [=](int i) { y[i] = factor * x[i]; });
    CHECK(out[7] == 0);
  }
  CHECK(out[0] == 3 && out[7] == 24);
}

static void variables_captured_by_reference() {
  int total = 0, step = 5;
  auto add = [&] { total += step; };
#pragma omp target data map(tofrom: total) map(to: step)
  {
    step = 1000;
    call_mapped(add);
    call_private(add);
    CHECK(total == 0);
  }
  CHECK(total == 10);
  add();
  CHECK(total == 1010);
}

static void a_closure_that_comes_back_still_works_on_the_host() {
  int total = 0;
  auto add = [&total, calls = 0]() mutable { total += ++calls; };
#pragma omp target data map(tofrom: total)
  {
#pragma omp target map(tofrom: add, total) // For a GPU, clang would give it a private `total`.
    add();
  }
  add();
  CHECK(total == 3);
}

struct Counter {
  int count = 0;
  void run() {
    auto bump = [this] { count++; };
#pragma omp target data map(tofrom: this[0:1])
    {
      call_mapped(bump);
      CHECK(count == 0);
    }
  }
};

int main() {
  pointers_captured_by_value();
  variables_captured_by_reference();
  Counter counter;
  counter.run();
  CHECK(counter.count == 1);
  a_closure_that_comes_back_still_works_on_the_host();
}
