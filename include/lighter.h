/* The routines that lighter offers beyond OpenMP's. They have LLVM's names and types, so a program
 * that uses them runs on either runtime. A routine that is misused says so on stderr. */
#ifndef LIGHTER_H
#define LIGHTER_H

#include <omp.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Pinned host memory, memory that may move between host and device, and device memory. Each returns
 * null for no bytes, or if there is not enough. */
void *llvm_omp_target_alloc_host(size_t size, int device);
void *llvm_omp_target_alloc_shared(size_t size, int device);
void *llvm_omp_target_alloc_device(size_t size, int device);
void llvm_omp_target_free_host(void *pointer, int device);
void llvm_omp_target_free_shared(void *pointer, int device);
void llvm_omp_target_free_device(void *pointer, int device);

/* Pins the program's own memory, so that copies go straight to and from it. Returns its address for
 * the device's kernels, or null. Each lock needs an unlock. */
void *llvm_omp_target_lock_mem(void *pointer, size_t size, int device);
void llvm_omp_target_unlock_mem(void *pointer, int device);

/* Has the object's next `interop use` or `interop destroy` call `callback(data)` once its stream is
 * idle. Returns omp_irc_success or omp_irc_other. */
int ompx_interop_add_completion_callback(omp_interop_t object, void (*callback)(void *), void *data);

/* Replaces the value of LIBOMPTARGET_INFO. */
void __tgt_set_info_flag(uint32_t mask);
/* Prints a device's properties to stdout. Returns 0 if there is no such device. */
int __tgt_print_device_info(int64_t device);
/* Prints every device's mappings to stdout. */
void ompx_dump_mapping_tables(void);

/* Finds the devices, and starts them all, ahead of their first use. */
void __tgt_rtl_init(void);
void __tgt_init_all_rtls(void);
/* Gives back the memory and the streams that devices keep for reuse. Mappings stay. */
void __tgt_rtl_deinit(void);

/* OpenMP 6.0's names for devices, which omp.h declares from LLVM 22 on. */
const char *omp_get_uid_from_device(int device);
int omp_get_device_from_uid(const char *uid);

#ifdef __cplusplus
}
#endif

#endif
