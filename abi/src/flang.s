# The entry points that flang's kernels for the simulator call, so that such an image links.
#
# An image that is linked against the static library takes this object alone, and not a second
# runtime: a weak reference fetches nothing from an archive. The simulator binds it at load.

.irp name, alloc_shared, distribute_for_static_loop_4u, distribute_for_static_loop_8u, distribute_static_loop_4u, distribute_static_loop_8u, for_static_loop_4u, for_static_loop_8u, free_shared, parallel_60, target_deinit, target_init
        .weak lighter__kmpc_\name
        .globl __kmpc_\name
        .type __kmpc_\name, @function
__kmpc_\name:
        jmp lighter__kmpc_\name@PLT
.endr

.section .note.GNU-stack, "", @progbits
