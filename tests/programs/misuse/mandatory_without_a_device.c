// ENV: LIGHTER_SIM_DEVICES=0
// FATAL: offload is mandatory
// EXPECT: mandatory
// REJECT: survived
// There is no device, and the host may not stand in.
#include <stdio.h>

int main(void) {
#pragma omp target // HERE
  {}
  puts("survived");
}
