// FATAL: after a lone member, clang stores the descriptor's address past the end of its list
// EXPECT: the compiler's descriptor for it is malformed
// ENV: MAPPED=1
// ENV: ABSENT=1
// What lies there depends on the stack's layout, so this makes the call that clang makes for
// `update from(v, s.x, m[0:2:2][1:2])`, with the mappers right after the addresses.
#include <stdint.h>
#include <stdlib.h>

void __tgt_target_data_update_mapper(void *, int64_t, int32_t, void **, void **, const int64_t *,
                                     const int64_t *, void **, void **);

int main(void) {
  int v = 0, x = 0, m[6][10] = {0};
#pragma omp target enter data map(to: v, x)
#pragma omp target enter data map(to: m) if (getenv("MAPPED"))
  uint64_t records[3][3] = {{0, 2, 80}, {1, 2, 4}, {0, 1, 4}};
  static const int64_t sizes[] = {4, 4, 1}, types[] = {2, 2, 2 | 1LL << 44};
  void *bases[] = {&v, &x, m}, *begins_then_mappers[6] = {&v, &x, &m[0][1], records};
  __tgt_target_data_update_mapper(0, -1, 3, bases, begins_then_mappers, sizes, types, 0,
                                  begins_then_mappers + 3);
}
