// FATAL: two source files state different requirements
// EXPECT: requires unified_address, but code in the program requires unified_shared_memory|requires unified_shared_memory, but code in the program requires unified_address
#include <stdint.h>

#pragma omp requires unified_shared_memory

// The entry of a file with `requires unified_address`, which clang alone never writes down.
static const struct {
  uint64_t zero;
  uint16_t version, kind;
  uint32_t flags;
  const char *address, *name;
  uint64_t size, data, auxiliary;
} other __attribute__((used, section("llvm_offload_entries"), aligned(8))) = {0, 1, 1, 0x10, 0, "", 0, 4, 0};

int main(void) {
#pragma omp target
  ;
}
