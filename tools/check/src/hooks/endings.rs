//! The ways to end a process that skip its exit handlers. The findings must outlive each.

use std::arch::naked_asm;
use std::ffi::{c_char, c_int};
use std::io::{Error, ErrorKind, Read, Write};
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
        b"MPI_Abort" | b"PMPI_Abort" if find_mpi_abort() => mpi_abort as _,
        b"pthread_create" => super::threads::pthread_create as _,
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

/// Concludes the check before `exec` replaces the process.
fn replace_process(exec: impl Fn() -> c_int) -> c_int {
    let own = ledger::with(|ledger| {
        ledger.reports.is_of_this_process().then(|| ledger.reports.exit_status())
    });
    match own.flatten() {
        None => exec(),
        Some(Some(status)) => exec_in_child(exec, status),
        Some(None) => {
            ledger::with(|ledger| ledger.reports.conclude_for_exec());
            let failure = exec();
            ledger::with(|ledger| ledger.reports.resume());
            failure
        }
    }
}

/// The new program's status would hide the findings. So it runs as a child, and when it has ended
/// this process exits with `status`. Like `exec`, this returns only a failure.
fn exec_in_child(exec: impl Fn() -> c_int, status: c_int) -> c_int {
    let Ok((mut reader, mut writer)) = std::io::pipe() else { exit_at_once(status) };
    // SAFETY: the child makes only system calls, so it needs none of the handlers of `fork`.
    let child = unsafe { libc::syscall(libc::SYS_fork) } as libc::pid_t;
    if child == 0 {
        exec();
        _ = writer.write_all(&Error::last_os_error().raw_os_error().unwrap_or(0).to_ne_bytes());
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(127) }
    }
    drop(writer);
    // A successful `exec` closes the pipe.
    let mut errno = [0; size_of::<c_int>()];
    if reader.read_exact(&mut errno).is_ok() {
        wait_for(child);
        ledger::set_errno(c_int::from_ne_bytes(errno));
        return -1;
    }
    ledger::with(|ledger| ledger.reports.conclude_for_exec());
    wait_for(child);
    exit_at_once(status)
}

fn wait_for(child: libc::pid_t) {
    // SAFETY: the place for the status is optional.
    let wait = || unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    while child > 0 && wait() < 0 && Error::last_os_error().kind() == ErrorKind::Interrupted {}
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
