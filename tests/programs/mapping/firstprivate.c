// GPU-FLAGS: -DGPU
// A firstprivate item is a fresh copy of the host's value, whatever its size and whatever is mapped.
#include <string.h>

#include "check.h"

#define OF_SIZE(size)                                                                              \
  {                                                                                                \
    static unsigned char bytes[size];                                                              \
    char odd[3] = {1, 2, 3};                                                                       \
    long sum = 0;                                                                                  \
    memset(bytes, 2, size);                                                                        \
    PRAGMA(omp target firstprivate(odd, bytes) map(tofrom: sum))                                   \
    for (long i = 0; i < size; i++) sum += bytes[i] * odd[2], bytes[i] = 0;                        \
    CHECK(sum == 6L * size && bytes[0] == 2 && bytes[size - 1] == 2 && !present(bytes));           \
  }

static void it_is_not_the_mapped_copy(void) {
  int a[4] = {1}, seen = 0;
#pragma omp target data map(to: a)
  {
    a[0] = 2;
#pragma omp target firstprivate(a) map(from: seen)
    seen = a[0]++;
    CHECK(seen == 2 && a[0] == 2 && PEEK(a[0]) == 1);
  }
}

#ifdef GPU // It has no `long double`.
typedef double Wide;
#define TINY 0x1p-50
#else
typedef long double Wide;
#define TINY 0x1p-60L
#endif

static void scalars_of_every_width(void) {
  signed char c = -1;
  float f = 0.5f;
  Wide wide = 1 + TINY;
  __int128 huge = (__int128)3 << 100;
  _Complex double z = __builtin_complex(1.0, 2.0);
  int right = 0;
#pragma omp target map(from: right)
  right = c == -1 && f == 0.5f && wide - 1 == TINY && huge >> 100 == 3 && __imag__ z == 2;
  CHECK(right);
}

static void private_items_leave_the_host_alone(void) {
  int scratch[64] = {7}, last = 0;
#pragma omp target private(scratch) map(from: last)
  for (int i = 0; i < 64; i++) last = scratch[i] = i;
  CHECK(scratch[0] == 7 && last == 63);
}

int main(void) {
  OF_SIZE(1) OF_SIZE(9) OF_SIZE(1024) OF_SIZE(4097) OF_SIZE(300000)
  it_is_not_the_mapped_copy();
  scalars_of_every_width();
  private_items_leave_the_host_alone();
}
