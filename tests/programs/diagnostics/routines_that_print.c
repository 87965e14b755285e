// ENV: LIBOMPTARGET_INFO=8
// EXPECT: Creating new map entry .*Name=first\[0:1\]$
// EXPECT: host to device.*Name=second\[0:1\], at routines_that_print.c:
// EXPECT: ^before\n(omptarget device 0 info: .*\n){3}.* 4 +1 +0 +second\[0:1\] at (.*\n){4}Device 1:\n  Type: [CG]PU\n
// EXPECT: ^  UID: (x86_64-1|GPU-[-0-9a-f]+01)$
// EXPECT: __tgt_print_device_info: device number '9' out of range
// REJECT: Copying.*first|Creating.*second
// The mask changes at run time, and the tables and the properties go to stdout in their turn.
#include "check.h"

void __tgt_set_info_flag(unsigned mask);
int __tgt_print_device_info(long device);

int main(void) {
  static int both[2];
  int *first = both, *second = both + 1;
#pragma omp target enter data map(to: first[0:1])
  __tgt_set_info_flag(32);
#pragma omp target enter data map(to: second[0:1])
  puts("before");
  ompx_dump_mapping_tables();
  CHECK(__tgt_print_device_info(1) && !__tgt_print_device_info(9));
}
