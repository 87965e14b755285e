// What every test program needs.
#pragma once

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __NVPTX__ // A GPU has no libc but `printf`.
#define FAIL(...) (printf(__VA_ARGS__), __builtin_trap())
#else
#define FAIL(...) (fprintf(stderr, __VA_ARGS__), _Exit(1))
#endif

// Ends the program at once, without exit handlers, if the condition is false.
#define CHECK(...)                                                                                 \
  do {                                                                                             \
    if (!(__VA_ARGS__)) FAIL("FAIL %s:%d: %s\n", __FILE__, __LINE__, #__VA_ARGS__);                \
  } while (0)

// A directive inside a macro.
#define PRAGMA(...) _Pragma(#__VA_ARGS__)

// Whether the default device has a copy of this host address.
static inline int present(const void *host) {
  return omp_target_is_present(host, omp_get_default_device());
}

// The address of that copy, or null.
static inline void *mapped(const void *host) {
  return omp_get_mapped_ptr(host, omp_get_default_device());
}

// Reads the default device's copy of some host bytes, without a construct.
static inline void peek_bytes(void *out, const void *host, size_t size) {
  CHECK(mapped(host));
  CHECK(!omp_target_memcpy(out, mapped(host), size, 0, 0, omp_get_initial_device(),
                           omp_get_default_device()));
}

// The value of the default device's copy of an lvalue.
#define PEEK(lvalue)                                                                               \
  ({                                                                                               \
    __typeof__(lvalue) peeked;                                                                     \
    peek_bytes(&peeked, &(lvalue), sizeof peeked);                                                 \
    peeked;                                                                                        \
  })
