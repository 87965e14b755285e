//! The code that imports lead to: an entry for each routine in use, and one path behind them all.

use std::arch::naked_asm;
use std::cell::OnceCell;
use std::sync::OnceLock;

use super::library::Library;
use super::signatures::Routine;
use crate::access::{Frame, Side};
use crate::hooks::call::{Caller, callers};
use crate::ledger;

/// More than all the names in the table of signatures, with `MPI_` and with `PMPI_`.
const MOST_ENTRIES: usize = 1024;
/// The bytes of an entry's `lea`, and of that and its `jmp`.
const LEA_BYTES: usize = 7;
const ENTRY_BYTES: usize = LEA_BYTES + 5;
/// No routine in the table has more arguments. Six of them come in registers.
const ARGUMENTS: usize = 12;

pub struct Entry {
    pub name: String,
    pub routine: Routine,
    pub library: &'static Library,
    original: usize,
}

static ENTRIES: [OnceLock<Box<Entry>>; MOST_ENTRIES] = [const { OnceLock::new() }; _];

/// The code that stands in for `original`.
pub fn entry(
    name: &str,
    routine: Routine,
    original: usize,
    library: &'static Library,
) -> Option<*const ()> {
    let new = || Box::new(Entry { name: name.into(), routine, library, original });
    let index = ENTRIES.iter().map(|entry| entry.get_or_init(new));
    let index = index.into_iter().position(|it| it.original == original && it.name == name)?;
    Some((entries as *const ()).wrapping_byte_add(index * ENTRY_BYTES))
}

#[unsafe(naked)]
unsafe extern "C" fn entries() {
    naked_asm!(
        ".cfi_startproc",
        ".rept {count}",
        "lea r11, [rip]",
        // A `jmp` of one size, however near its target is.
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".endr",
        "2:",
        ".irp register, rbp, r9, r8, rcx, rdx, rsi, rdi",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdi, rsp",
        "mov rsi, r11",
        "call {relay}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        count = const MOST_ENTRIES,
        relay = sym relay,
    )
}

/// What an entry has on its stack.
#[repr(C)]
struct Stack {
    registers: [usize; 6],
    bp: usize,
    return_address: usize,
    /// The other arguments, and then words of the caller's frame.
    rest: [usize; ARGUMENTS - 6],
}

/// # Safety
/// Only an entry calls it, with its stack and the address after its `lea`.
unsafe extern "C" fn relay(stack: *const Stack, after_lea: usize) -> i32 {
    let index = (after_lea - LEA_BYTES - entries as *const () as usize) / ENTRY_BYTES;
    // SAFETY: the words are on the stack, which goes on above any function's frame.
    let Stack { registers, bp, return_address, rest } = unsafe { stack.read() };
    let frame = Frame { sp: stack as usize + std::mem::offset_of!(Stack, rest), bp };
    super::intercept(&mut Call {
        entry: ENTRIES[index].get().expect("an entry is filled before it is handed out"),
        arguments: std::array::from_fn(|at| if at < 6 { registers[at] } else { rest[at - 6] }),
        direct: Caller { side: Side::Host, pc: return_address - 1, frame },
        checked: OnceCell::new(),
    })
}

/// A call that has been intercepted.
pub struct Call {
    pub entry: &'static Entry,
    pub arguments: [usize; ARGUMENTS],
    direct: Caller,
    checked: OnceCell<Caller>,
}

impl Call {
    /// An argument of type `int`. The rest of its word may hold anything.
    pub fn int(&self, argument: usize) -> i32 {
        self.arguments[argument] as i32
    }

    /// Lets the library do its work. Returns the error code.
    pub fn proceed(&self) -> i32 {
        // SAFETY: these are the program's own arguments for the routine.
        unsafe { super::library::invoke(self.entry.original, &self.arguments) }
    }

    /// The program's own call, also where that has gone through a Fortran interface or a library.
    pub fn caller(&self) -> Caller {
        let is_checked =
            |pc| ledger::with(|ledger| ledger.reports.object_at(pc).is_some()) == Some(true);
        let outer = || callers().into_iter().find(|&(pc, _)| is_checked(pc));
        *self.checked.get_or_init(|| match (!is_checked(self.direct.pc)).then(outer).flatten() {
            Some((pc, frame)) => Caller { pc, frame, ..self.direct },
            None => self.direct,
        })
    }
}
