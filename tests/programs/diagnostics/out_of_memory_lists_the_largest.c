// ENV: LIGHTER_SIM_MEMORY=8M
// FATAL: offload is mandatory
// EXPECT: warning: omp_target_alloc of 5000000 bytes returns null: device 0 is out of memory\.$
// EXPECT: error: On device 0 at .*: out of device memory, for 'wanted' \(4000000 bytes
// EXPECT: error: Device 0 has 8388608 bytes, with 3000040 in 2 mapping\(s\) and 2000000 in 1 allocation
// EXPECT: error: +'large' \(3000000 bytes.*\n.*'small' \(40 bytes.*\n.* 2000000 bytes are allocated at 0x
// REJECT: of 6000000 bytes
#include "check.h"

static char small[40], large[3000000], wanted[4000000];

int main(void) {
#pragma omp target enter data map(alloc: small, large) // HERE
  CHECK(omp_target_alloc(2000000, 0));
  CHECK(!omp_target_alloc(5000000, 0) && !omp_target_alloc(6000000, 0));
#pragma omp target enter data map(alloc: wanted) // HERE
}
