// use_device_ptr and use_device_addr give device addresses; is_device_ptr and has_device_addr take them.
#include "check.h"

static void use_device_ptr(void) {
  int a[8] = {0}, *p = a, *inside = a + 5;
  int *device = NULL;
#pragma omp target data map(tofrom: p[2:4]) use_device_ptr(p)
  {
    device = p;
#pragma omp target data use_device_ptr(inside)
    {
      CHECK(inside == device + 5);
#pragma omp target is_device_ptr(p, inside)
      p[2] = 1, *inside = 2;
    }
    CHECK(device + 2 == mapped(a + 2) && a[2] == 0);
  }
  CHECK(p == a && a[2] == 1 && a[5] == 2 && !present(a + 2));
}

static void use_device_addr(void) {
  int x = 1, a[8] = {0}, *host_x = &x, *host_a = a;
#pragma omp target data map(tofrom: x, a[2:4])
  {
#pragma omp target data use_device_addr(x, a[2:4])
    {
      CHECK(&x == mapped(host_x) && &a[3] == mapped(host_a + 3));
#pragma omp target has_device_addr(x, a[2:4])
      a[3] = ++x;
    }
    CHECK(x == 1 && present(&x));
  }
  CHECK(x == 2 && a[3] == 2 && !present(&x));
}

static void what_is_not_mapped_keeps_its_address(void) {
  int x = 0, *p = &x, *host = &x, *none = NULL;
#pragma omp target data use_device_ptr(p, none)
  CHECK(p == host && !none);
#pragma omp target data use_device_addr(x)
  CHECK(&x == host);
}

static void the_clause_may_come_before_the_map(void) {
  int a[4] = {0}, *p = a, *alias = a;
#pragma omp target data use_device_ptr(alias) map(to: p[0:4])
  CHECK(alias == mapped(a) && alias != a);
  CHECK(!present(a));
}

int main(void) {
  use_device_ptr();
  use_device_addr();
  what_is_not_mapped_keeps_its_address();
  the_clause_may_come_before_the_map();
}
