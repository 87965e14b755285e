// Data in read-only memory may be mapped `tofrom`, as it is with no clause or no map type.
#include <signal.h>
#include <sys/mman.h>

#include "check.h"

struct Rule { double w[3]; };
static const Rule simpson = {{1, 4, 1}};
// Pointers make it read-only only once it has been relocated.
static const char *const names[2] = {"first", "second"};

__attribute__((noinline)) static double total(const Rule &rule) {
  double sum = 0;
#pragma omp target map(sum)
  for (int k = 0; k < 3; k++) sum += rule.w[k];
  return sum;
}

static void constants_of_the_program() {
  CHECK(total(simpson) == 6);
  bool distinct = false;
#pragma omp target data map(simpson)
  {
#pragma omp target map(always, tofrom: simpson) map(names, distinct)
    distinct = names[0] != names[1] && simpson.w[1] == 4;
#pragma omp target update from(simpson)
  }
  CHECK(distinct && !present(&simpson));
}

static void protected_pages(long n) {
  void *pages = mmap(nullptr, n * sizeof n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  long *a = (long *)pages, last = 0;
  a[n - 1] = 5;
  CHECK(!mprotect(pages, n * sizeof n, PROT_READ));
#pragma omp target map(a[:n], last)
  last = a[n - 1];
  CHECK(last == 5 && !mprotect(pages, n * sizeof n, PROT_READ | PROT_WRITE));
#pragma omp target map(a[:n])
  a[n - 1]++;
  CHECK(a[n - 1] == 6 && !munmap(pages, n * sizeof n));
}

// A program may protect pages to learn of writes. A kernel's results reach those.
static void watched_pages(long n) {
  static long *a, bytes;
  bytes = n * sizeof n;
  a = (long *)mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, [](int) { mprotect(a, bytes, PROT_READ | PROT_WRITE), signal(SIGSEGV, SIG_DFL); });
#pragma omp target map(a[:n])
  a[n - 1] = 7;
  CHECK(a[n - 1] == 7 && !munmap(a, bytes));
}

int main() {
  constants_of_the_program();
  for (long n = 1; n <= 1 << 22; n *= 8) protected_pages(n);
  watched_pages(1), watched_pages(1 << 15);
}
