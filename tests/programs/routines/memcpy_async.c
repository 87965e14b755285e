// FLAGS: -fopenmp-version=51
// A buffer is relayed over all devices by omp_target_memcpy_async and nowait kernels, then comes
// home by omp_target_memcpy_rect_async. Only a depend object orders the steps.
#include "check.h"

enum { SIDE = 64, N = SIDE * SIDE, MAX_DEVICES = 8, ROUNDS = 25 };
static int src[N], dst[N], token;

int main(void) {
  int devices = omp_get_num_devices(), host = omp_get_initial_device(), *buffer[MAX_DEVICES];
  if (devices > MAX_DEVICES) devices = MAX_DEVICES;
  CHECK(devices > 0);
  for (int d = 0; d < devices; d++) CHECK(buffer[d] = omp_target_alloc(sizeof src, d));
  const size_t shape[2] = {SIDE, SIDE}, origin[2] = {0, 0};
  omp_depend_t order;
#pragma omp depobj(order) depend(inout: token)
  for (int r = 0; r < ROUNDS; r++) {
    for (int i = 0; i < N; i++) src[i] = i + r;
    for (int d = 0; d < devices; d++) {
      int *p = buffer[d];
      CHECK(!omp_target_memcpy_async(p, d ? buffer[d - 1] : src, sizeof src, 0, 0, d,
                                     d ? d - 1 : host, 1, &order));
#pragma omp target is_device_ptr(p) device(d) depend(inout: token) nowait
      for (int i = 0; i < N; i++) p[i] *= 2;
    }
    CHECK(!omp_target_memcpy_rect_async(dst, buffer[devices - 1], sizeof(int), 2, shape, origin,
                                        origin, shape, shape, host, devices - 1, 1, &order));
#pragma omp taskwait
    for (int i = 0; i < N; i++) CHECK(dst[i] == (i + r) << devices);
  }
#pragma omp depobj(order) destroy
  for (int d = 0; d < devices; d++) omp_target_free(buffer[d], d);
}
