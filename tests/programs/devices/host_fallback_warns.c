// ENV: OMP_TARGET_OFFLOAD=default LIGHTER_SIM_DEVICES=0
// EXPECT: Target regions run on the host
// The same happens, after a warning, when offload is not disabled and there is no device.
#include "host_fallback.c"
