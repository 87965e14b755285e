// Memory, and how time grows with the number of items. Each run prints one figure.
//   scale resident | bookkeeping | growth               bytes
//   scale mappings|components ORDER COUNT SECONDS       ns per item; SIGALRM after SECONDS
#include "resident.h"
#include "workload.h"

enum { SLOT = 16, MILLION = 1000000 };

// The numbers below n: ascending, descending or random.
static int *sequence(const char *order, int n) {
  int *at = malloc(n * sizeof *at);
  for (int i = 0; i < n; i++) at[i] = strcmp(order, "descending") ? i : n - 1 - i;
  unsigned s = 1;
  for (int i = n - 1; i > 0 && !strcmp(order, "random"); i--) {
    int other = next_random(&s) % (i + 1), kept = at[i];
    at[i] = at[other], at[other] = kept;
  }
  return at;
}

// Per live mapping, beside its data.
static double bookkeeping(void) {
  char *slots = malloc(MILLION * SLOT);
  int *at = sequence("random", MILLION);
  long before = resident_bytes();
  for (int i = 0; i < MILLION; i++) enter(slots + at[i] * SLOT, SLOT);
  return (double)(resident_bytes() - before) / MILLION - SLOT;
}

// Over a million map and unmap cycles at changing addresses and sizes, once each size has been seen.
static double growth(void) {
  static char room[1 << 20];
  long before = 0;
  for (int i = -10000; i < MILLION; i++) {
    if (i == 0) before = resident_bytes();
    char *p = room + 10000 + i;
    enter(p, 1 + abs(i) % 1000);
    leave(p, 1 + abs(i) % 1000);
  }
  return resident_bytes() - before;
}

// Each is made, and then each removed, in the same order.
static double mappings(const int *at, int n) {
  char *slots = malloc((size_t)n * SLOT);
  TIMED(
    for (int i = 0; i < n; i++) enter(slots + at[i] * SLOT, SLOT);
    CHECK(present(slots));
    for (int i = 0; i < n; i++) leave(slots + at[i] * SLOT, SLOT));
  CHECK(!present(slots));
  return secs / reps / n;
}

struct cell { long *v; };
#pragma omp declare mapper(struct cell c) map(c, c.v[:2])

// One region over n structs, whose targets lie in that order.
static double components(const int *at, int n) {
  struct cell *cells = malloc(n * sizeof *cells);
  long *slots = calloc(n, SLOT);
  for (int i = 0; i < n; i++) cells[i].v = slots + 2 * at[i];
  TIMED(PRAGMA(omp target map(tofrom: cells[:n])) cells[n - 1].v[0]++);
  CHECK(cells[n - 1].v[0] == reps);
  return secs / reps / n;
}

static double figure(int argc, char **argv) {
  if (argc == 2 && !strcmp(argv[1], "resident")) return resident_bytes();
  if (argc == 2 && !strcmp(argv[1], "bookkeeping")) return bookkeeping();
  if (argc == 2 && !strcmp(argv[1], "growth")) return growth();
  CHECK(argc == 5);
  int n = atoi(argv[3]), *at = sequence(argv[2], n);
  alarm(atoi(argv[4]));
  return 1e9 * (strcmp(argv[1], "mappings") ? components(at, n) : mappings(at, n));
}

int main(int argc, char **argv) {
  start_device();
  printf("%.1f\n", figure(argc, argv));
}
