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

# The simulator leads an image's input and output to the program's own Fortran runtime. A linker
# exports what a shared library mentions, so these mentions let it be found in a stripped program.

.macro export names:vararg
.irp name, \names
        .weak _FortranA\name
        .reloc ., R_X86_64_NONE, _FortranA\name
.endr
.endm

        export Exit, Flush, PauseStatement, PauseStatementInt, PauseStatementText, StopStatement
        export StopStatementText, ioBeginBackspace, ioBeginClose, ioBeginEndfile
        export ioBeginExternalFormattedInput, ioBeginExternalFormattedOutput
        export ioBeginExternalListInput, ioBeginExternalListOutput, ioBeginFlush, ioBeginInquireFile
        export ioBeginInquireIoLength, ioBeginInquireUnit, ioBeginInternalArrayFormattedInput
        export ioBeginInternalArrayFormattedOutput, ioBeginInternalArrayListInput
        export ioBeginInternalArrayListOutput, ioBeginInternalFormattedInput
        export ioBeginInternalFormattedOutput, ioBeginInternalListInput, ioBeginInternalListOutput
        export ioBeginOpenNewUnit, ioBeginOpenUnit, ioBeginRewind, ioBeginUnformattedInput
        export ioBeginUnformattedOutput, ioBeginWait, ioBeginWaitAll, ioCheckUnitNumberInRange128
        export ioCheckUnitNumberInRange64, ioEnableHandlers, ioEndIoStatement, ioGetAsynchronousId
        export ioGetIoLength, ioGetIoMsg, ioGetNewUnit, ioGetSize, ioInputAscii, ioInputCharacter
        export ioInputComplex32, ioInputComplex64, ioInputDerivedType, ioInputDescriptor
        export ioInputInteger, ioInputLogical, ioInputNamelist, ioInputReal32, ioInputReal64
        export ioInquireCharacter, ioInquireInteger64, ioInquireLogical, ioInquirePendingId
        export ioOutputAscii, ioOutputCharacter, ioOutputComplex32, ioOutputComplex64
        export ioOutputDerivedType, ioOutputDescriptor, ioOutputInteger128, ioOutputInteger16
        export ioOutputInteger32, ioOutputInteger64, ioOutputInteger8, ioOutputLogical
        export ioOutputNamelist, ioOutputReal32, ioOutputReal64, ioSetAccess, ioSetAction
        export ioSetAdvance, ioSetAsynchronous, ioSetBlank, ioSetCarriagecontrol, ioSetConvert
        export ioSetDecimal, ioSetDelim, ioSetEncoding, ioSetFile, ioSetForm, ioSetPad, ioSetPos
        export ioSetPosition, ioSetRec, ioSetRecl, ioSetRound, ioSetSign, ioSetStatus
        ret

.section .note.GNU-stack, "", @progbits
