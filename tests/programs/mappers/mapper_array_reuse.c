// A small array with a user-defined mapper is unmapped when its region ends, so a second region
// sees what the host wrote in between.
#include "check.h"

typedef struct { int len, *data; } Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0:v.len])

int main(void) {
  int first[4] = {1, 2, 3, 4}, second[4] = {10, 20, 30, 40};
  Vec vecs[2] = {{0, first}, {0, second}};
  for (int len = 2; len <= 4; len += 2) {
    int sum = 0;
    vecs[0].len = vecs[1].len = len;
#pragma omp target map(to: vecs[0:2]) map(tofrom: sum)
    for (int v = 0; v < 2; v++)
      for (int i = 0; i < vecs[v].len; i++) sum += vecs[v].data[i];
    printf("len %d: sum %d\n", len, sum);
    fflush(stdout);
    CHECK(sum == (len == 2 ? 33 : 110));
  }
  CHECK(!omp_target_is_present(vecs, omp_get_default_device()));
}
