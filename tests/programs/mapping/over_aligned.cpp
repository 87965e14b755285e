// Objects of types aligned to 16..4096 bytes keep their alignment on the device, whether mapped
// whole, mapped as an array section, mapped by member or firstprivate.
#include <cstdint>

#include "check.h"

template <int A> struct alignas(A) Block { int value; };
template <int A> struct Holder { int skipped, tag; Block<A> block; };
static int failures;

// Kernels only hand addresses back: on the device the compiler folds the remainder to zero.
static std::uintptr_t address(const void *p) { return reinterpret_cast<std::uintptr_t>(p); }

static void report(const char *how, int alignment, int bad) {
  if (bad) fprintf(stderr, "FAIL alignas(%d) %s: misaligned %d times\n", alignment, how, bad);
  failures += bad;
}

template <int A> static void test() {
  static Block<A> blocks[16];
  static Holder<A> holder;
  int whole = 0, section = 0, member = 0, copied = 0;
  for (int n = 1; n < 16; n++) {
    Block<A> one{n};
    std::uintptr_t at = 1;
#pragma omp target map(tofrom: one, at)
    at = address(&one);
    whole += at % A != 0;
#pragma omp target map(tofrom: blocks[1:n], at)
    at = address(&blocks[1]);
    section += at % A != 0;
#pragma omp target map(tofrom: holder.tag, holder.block, at)
    at = address(&holder.block);
    member += at % A != 0;
#pragma omp target firstprivate(one) map(tofrom: at)
    at = one.value == n ? address(&one) : 1;
    copied += at % A != 0;
  }
  report("whole", A, whole);
  report("section", A, section);
  report("member", A, member);
  report("firstprivate", A, copied);
}

int main() {
  test<16>();
  test<32>();
  test<64>();
  test<256>();
  test<4096>();
  CHECK(failures == 0);
}
