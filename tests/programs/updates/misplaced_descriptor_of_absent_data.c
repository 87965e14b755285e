// After a lone member, clang leaves a section's entry pointing at its data. If that is not mapped,
// the update has nothing to do, even where the data ends at the end of a page.
// FLAGS: -O1
#include <sys/mman.h>

#include "check.h"

static struct { int first, second; } s;

int main(int n, char **arguments) {
  char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(!mprotect(pages + 4096, 4096, PROT_NONE));
  int(*m)[10] = (void *)(pages + 4096 - sizeof(int[6][10]));
#pragma omp target enter data map(to: s)
  s.first = 1;
#pragma omp target update to(s.first, m[1:2][3:n])
  s.second = 2;
#pragma omp target update to(s.second, m[1:2][3:2])
  CHECK(PEEK(s.first) == 1 && PEEK(s.second) == 2);
}
