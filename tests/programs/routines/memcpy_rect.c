// Random 3-D blocks travel host -> device -> another device -> host by omp_target_memcpy_rect
// through arrays of different shapes; only the named block may change at the destination.
#include <string.h>

#include "check.h"

enum { X = 5, Y = 6, Z = 7, ROUNDS = 1000 };
static int src[X][Y][Z], dst[X][Y][Z], want[X][Y][Z];

int main(void) {
  int devices = omp_get_num_devices(), host = omp_get_initial_device();
  CHECK(devices > 0);
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, host) >= 3);
  const size_t shape[3] = {X, Y, Z}, wide[3] = {X + 1, Y + 2, Z + 3};
  const size_t origin[3] = {0, 0, 0}, inset[3] = {1, 2, 3};
  unsigned seed = 1;
  for (int i = 0; i < X * Y * Z; i++) src[i / (Y * Z)][i / Z % Y][i % Z] = i + 1;
  for (int r = 0; r < ROUNDS; r++) {
    int d0 = r % devices, d1 = r / devices % devices;
    size_t volume[3], from[3], to[3];
    for (int k = 0; k < 3; k++) {
      volume[k] = 1 + rand_r(&seed) % shape[k];
      from[k] = rand_r(&seed) % (shape[k] - volume[k] + 1);
      to[k] = rand_r(&seed) % (shape[k] - volume[k] + 1);
    }
    void *a = omp_target_alloc(wide[0] * wide[1] * wide[2] * sizeof(int), d0);
    void *b = omp_target_alloc(sizeof src, d1);
    CHECK(a && b);
    CHECK(!omp_target_memcpy_rect(a, src, sizeof(int), 3, volume, inset, from, wide, shape, d0, host));
    CHECK(!omp_target_memcpy_rect(b, a, sizeof(int), 3, volume, origin, inset, shape, wide, d1, d0));
    CHECK(!omp_target_memcpy_rect(dst, b, sizeof(int), 3, volume, to, origin, shape, shape, host, d1));
    for (size_t x = 0; x < volume[0]; x++)
      for (size_t y = 0; y < volume[1]; y++)
        for (size_t z = 0; z < volume[2]; z++)
          want[to[0] + x][to[1] + y][to[2] + z] = src[from[0] + x][from[1] + y][from[2] + z];
    CHECK(!memcmp(dst, want, sizeof dst));
    omp_target_free(a, d0);
    omp_target_free(b, d1);
  }
}
