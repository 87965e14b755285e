// GPU-FLAGS: -DGPU
// Each device has a UID of its own, which leads back to it.
#include <string.h>

#include "check.h"

int main(void) {
  int host = omp_get_num_devices();
  for (int device = 0; device <= host; device++) {
    const char *uid = omp_get_uid_from_device(device);
    CHECK(uid && uid == omp_get_uid_from_device(device));
    char copy[64];
    CHECK(omp_get_device_from_uid(strcpy(copy, uid)) == device);
  }
#ifdef GPU
  CHECK(!strncmp(omp_get_uid_from_device(1), "GPU-", 4));
#else
  CHECK(!strcmp(omp_get_uid_from_device(1), "x86_64-1"));
#endif
  CHECK(!strcmp(omp_get_uid_from_device(-1), "HOST"));
  CHECK(!omp_get_uid_from_device(omp_invalid_device) && !omp_get_uid_from_device(host + 1));
  CHECK(omp_get_device_from_uid("x86_64-") == omp_invalid_device);
  CHECK(omp_get_device_from_uid(NULL) == omp_invalid_device);
#pragma omp target
  ;
}
