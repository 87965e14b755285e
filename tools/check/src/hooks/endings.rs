//! The ways to end a process that skip its exit handlers. The findings must outlive each.

use std::arch::naked_asm;
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use lighter_tool_api::tool::Ending;

use crate::ledger;

type Path = *const c_char;
/// Strings, and then a null pointer.
type List = *const *const c_char;

pub fn ending(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"_exit" | b"_Exit" => exit_at_once as _,
        b"execv" => execv as _,
        b"execve" => execve as _,
        b"execvp" => execvp as _,
        b"execvpe" => execvpe as _,
        b"fexecve" => fexecve as _,
        b"execl" => execl as _,
        b"execle" => execle as _,
        b"execlp" => execlp as _,
        b"daemon" => daemon as _,
        b"MPI_Abort" | b"PMPI_Abort" if find_mpi_abort() => mpi_abort as _,
        _ => return None,
    })
}

fn final_status(ending: Ending, own: c_int) -> c_int {
    ledger::with(|ledger| ledger.reports.final_status(ending, own)).unwrap_or(own)
}

extern "C" fn exit_at_once(status: c_int) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(final_status(Ending::Exit, status)) }
}

/// A communicator is a pointer or an `int`, and either travels in one register.
type MpiAbort = unsafe extern "C" fn(usize, c_int) -> c_int;

static MPI_ABORT: OnceLock<MpiAbort> = OnceLock::new();

fn find_mpi_abort() -> bool {
    // SAFETY: the name is a C string, and MPI gives the function that type.
    let found: Option<MpiAbort> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"PMPI_Abort".as_ptr())) };
    found.map(|abort| MPI_ABORT.get_or_init(|| abort)).is_some()
}

/// The launcher may kill this process before the call ends it.
unsafe extern "C" fn mpi_abort(communicator: usize, status: c_int) -> c_int {
    let abort = MPI_ABORT.get().expect("it is found before the hook is set");
    // SAFETY: the communicator is the program's.
    unsafe { abort(communicator, final_status(Ending::Abort, status)) }
}

/// Concludes the check before a call that returns to this process only if it fails.
fn replace_process(call: impl Fn() -> c_int) -> c_int {
    if ledger::with(|ledger| ledger.reports.conclude_for_exec()) != Some(true) {
        return call();
    }
    let result = call();
    ledger::with(|ledger| ledger.reports.resume());
    result
}

macro_rules! execs {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the arguments are the program's, for this function.
            replace_process(|| unsafe { libc::$name($($argument),*) })
        }
    )*};
}

execs! {
    execv(path: Path, words: List);
    execvp(path: Path, words: List);
    execve(path: Path, words: List, environment: List);
    execvpe(path: Path, words: List, environment: List);
    fexecve(file: c_int, words: List, environment: List);
    daemon(keeps_folder: c_int, keeps_streams: c_int);
}

/// The list of `execle` has the environment after its null pointer.
unsafe extern "C" fn execv_with_environment(path: Path, words: List) -> c_int {
    // SAFETY: `execle` requires both.
    unsafe {
        let count = (0..).take_while(|&at| !(*words.add(at)).is_null()).count();
        execve(path, words, (*words.add(count + 1)).cast())
    }
}

/// Defines a variadic function as one that takes a list. The arguments in registers are pushed
/// where the return address was, so that they and those on the stack form one array.
macro_rules! variadic {
    ($($name:ident => $with_list:ident),*) => {$(
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp",
                "push rax", "call {}", "pop rcx", "add rsp, 40", "push rcx", "ret",
                sym $with_list,
            )
        }
    )*};
}

variadic!(execl => execv, execlp => execvp, execle => execv_with_environment);
