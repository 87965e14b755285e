// FLAGS: -fopenmp-version=51
// A seeded (argv[1]) random mix of enter, exit, update and target with always, delete, present
// and ompx_hold, checked after every step against a model of the counts and of all copies.
// Assumes devices that keep their own copies.
#include <string.h>

#include "check.h"

enum { ARRAYS = 6, N = 24, MAX_DEVICES = 4, STEPS = 60000 };
enum { TO = 1, FROM = 2, ALWAYS = 4, DELETE = 8, HOLD = 16 };
typedef struct { int refs, holds; unsigned data[N]; } Copy;

static unsigned host[ARRAYS][N], model_host[ARRAYS][N];
static Copy model[MAX_DEVICES][ARRAYS];
static unsigned long long state;
static int devices, steps;

static unsigned pick(unsigned bound) {
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (state >> 33) % bound;
}
static int live(const Copy *c) { return c->refs + c->holds > 0; }

static void model_enter(Copy *c, const unsigned *h, int lo, int n, int how) {
  if ((how & TO) && (!live(c) || (how & ALWAYS))) memcpy(c->data + lo, h + lo, n * sizeof *h);
  if (how & HOLD) c->holds++;
  else c->refs++;
}
static void model_exit(Copy *c, unsigned *h, int lo, int n, int how) {
  if (!live(c)) return;
  if (how & HOLD) c->holds--;
  else if (how & DELETE) c->refs = 0;
  else if (c->refs) c->refs--;
  if ((how & FROM) && (!live(c) || (how & ALWAYS))) memcpy(h + lo, c->data + lo, n * sizeof *h);
}
static void model_kernel(Copy *c, unsigned *h, int lo, int n, int how, unsigned k) {
  model_enter(c, h, lo, n, how);
  for (int i = lo; i < lo + n; i++) c->data[i] = c->data[i] * 5 + k;
  model_exit(c, h, lo, n, how);
}

static void compare(int dev, int a) {
  CHECK(!memcmp(host, model_host, sizeof host));
  for (int d = 0; d < devices; d++) CHECK(!!omp_target_is_present(host[a], d) == live(&model[d][a]));
  if (!live(&model[dev][a])) return;
  unsigned seen[N];
  void *copy = omp_get_mapped_ptr(host[a], dev);
  CHECK(!omp_target_memcpy(seen, copy, sizeof seen, 0, 0, omp_get_initial_device(), dev));
  CHECK(!memcmp(seen, model[dev][a].data, sizeof seen));
}

static void step(int depth) {
  int dev = pick(devices), a = pick(ARRAYS), lo = 0, n = N;
  unsigned *p = host[a], *h = model_host[a], k = pick(1000);
  Copy *c = &model[dev][a];
  // A new mapping always covers the whole array; later steps may name a part of it.
  if (live(c) && pick(2)) lo = pick(N), n = 1 + pick(N - lo);
  steps++;
  switch (pick(16)) {
  case 0: {
#pragma omp target enter data map(to: p[lo:n]) device(dev)
    model_enter(c, h, lo, n, TO);
  } break;
  case 1: {
#pragma omp target enter data map(always, to: p[lo:n]) device(dev)
    model_enter(c, h, lo, n, TO | ALWAYS);
  } break;
  case 2: if (live(c)) {
#pragma omp target enter data map(present, alloc: p[lo:n]) device(dev)
    model_enter(c, h, lo, n, 0);
  } break;
  case 3: {
#pragma omp target exit data map(from: p[lo:n]) device(dev)
    model_exit(c, h, lo, n, FROM);
  } break;
  case 4: {
#pragma omp target exit data map(always, from: p[lo:n]) device(dev)
    model_exit(c, h, lo, n, FROM | ALWAYS);
  } break;
  case 5: {
#pragma omp target exit data map(release: p[lo:n]) device(dev)
    model_exit(c, h, lo, n, 0);
  } break;
  case 6: {
#pragma omp target exit data map(delete: p[lo:n]) device(dev)
    model_exit(c, h, lo, n, DELETE);
  } break;
  case 7: {
#pragma omp target update to(p[lo:n]) device(dev)
    if (live(c)) memcpy(c->data + lo, h + lo, n * sizeof *h);
  } break;
  case 8: {
#pragma omp target update from(p[lo:n]) device(dev)
    if (live(c)) memcpy(h + lo, c->data + lo, n * sizeof *h);
  } break;
  case 9: {
#pragma omp target map(tofrom: p[lo:n]) device(dev)
    for (int i = lo; i < lo + n; i++) p[i] = p[i] * 5 + k;
    model_kernel(c, h, lo, n, TO | FROM, k);
  } break;
  case 10: {
#pragma omp target map(always, tofrom: p[lo:n]) device(dev)
    for (int i = lo; i < lo + n; i++) p[i] = p[i] * 5 + k;
    model_kernel(c, h, lo, n, TO | FROM | ALWAYS, k);
  } break;
  case 11: if (live(c)) {
#pragma omp target map(present, to: p[lo:n]) device(dev)
    for (int i = lo; i < lo + n; i++) p[i] = p[i] * 5 + k;
    model_kernel(c, h, lo, n, TO, k);
  } break;
  case 12: if (depth < 4) {
    model_enter(c, h, lo, n, TO | HOLD);
#pragma omp target data map(ompx_hold, tofrom: p[lo:n]) device(dev)
    for (int inner = pick(24); inner > 0; inner--) step(depth + 1);
    model_exit(c, h, lo, n, FROM | HOLD);
  } break;
  default:
    for (int i = lo; i < lo + n; i++) p[i] = h[i] = pick(1000000);
  }
  compare(dev, a);
}

int main(int argc, char **argv) {
  state = argc > 1 ? strtoull(argv[1], NULL, 0) : 1;
  devices = omp_get_num_devices() < MAX_DEVICES ? omp_get_num_devices() : MAX_DEVICES;
  CHECK(devices > 0);
  while (steps < STEPS) step(0);
  for (int dev = 0; dev < devices; dev++)
    for (int a = 0; a < ARRAYS; a++) {
      unsigned *p = host[a];
#pragma omp target exit data map(delete: p[0:N]) device(dev)
      CHECK(!omp_target_is_present(p, dev));
    }
}
