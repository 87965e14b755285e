//! What a GPU would punish, and the words for it.

use std::fmt::{self, Display, Formatter};

use cudarc::driver::sys::CUresult;
use lighter_device_api::accesses::KernelThread;
use lighter_image::lines::SourceLine;
use lighter_os::log::{self, count};
use lighter_symbols::names;

use crate::backing::Backing;
use crate::memory::{Allocation, Kind};
use crate::module::ADVICE;
use crate::ptx;

/// No program has memory below this, so an address here is a null pointer with an offset.
const NULL_REACH: u64 = 1 << 20;
/// How far from an allocation an address is taken for a bad index into it.
const NEAR: usize = 4096;
/// The most calls, and the most places of waiting threads, that a report shows.
const SHOWN: usize = 8;

#[derive(Clone, Copy)]
pub struct Access {
    pub address: u64,
    pub size: u64,
    pub writes: bool,
}

/// Why a thread cannot go on.
pub enum Cause {
    Misaligned(Access),
    OutsideGlobal(Access),
    /// With the name, address and size of the nearest variable. Dynamic memory has no name.
    OutsideShared(Access, Option<(Option<Box<str>>, u64, usize)>),
    /// With the bytes of local memory that the thread has.
    OutsideStack(Access, u32),
    /// With the stack size.
    StackOverflow(usize),
    Trap,
    /// With the condition.
    Assertion(String),
    BadCall(u64),
    BadBranch(u32),
    BadBarrier(u32),
    BadFree(u64),
    /// With one thread of each place at which threads wait, how many do, and for what.
    Deadlock(Vec<(KernelThread, u32, String)>),
    /// It calls a function of this name, which no PTX defines.
    Undefined(Box<str>),
    /// It calls a function of this name, whose PTX cannot be run.
    Refused(Box<str>, ptx::Error, Option<SourceLine>),
}

pub struct Fault {
    pub thread: KernelThread,
    pub cause: Cause,
}

impl Fault {
    /// What NVIDIA's driver returns for it.
    pub fn status(&self) -> CUresult {
        match self.cause {
            Cause::Misaligned(_) => CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
            Cause::OutsideGlobal(_)
            | Cause::OutsideShared(..)
            | Cause::OutsideStack(..)
            | Cause::BadFree(_) => CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
            Cause::StackOverflow(_) => CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
            Cause::Trap | Cause::Deadlock(_) => CUresult::CUDA_ERROR_LAUNCH_FAILED,
            Cause::Assertion(_) => CUresult::CUDA_ERROR_ASSERT,
            Cause::BadCall(_) | Cause::BadBranch(_) | Cause::Undefined(_) => {
                CUresult::CUDA_ERROR_INVALID_PC
            }
            Cause::BadBarrier(_) | Cause::Refused(..) => CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
        }
    }

    pub fn print(&self) {
        // What the program has printed comes first, also in a file.
        lighter_os::streams::flush_idle();
        let Self { thread, cause } = self;
        let KernelThread { team, thread: number, .. } = thread;
        if let Cause::Deadlock(waiting) = cause {
            log::error(format_args!("On the virtual GPU, team {team} {cause}."));
            for (first, threads, what) in waiting.iter().take(SHOWN) {
                let (threads, place) = (count(*threads, "thread"), places(first).swap_remove(0));
                log::error(format_args!(
                    "  {threads} from thread {} at {what}, {place}",
                    first.thread
                ));
            }
        } else {
            log::error(format_args!("On the virtual GPU, thread {number} of team {team} {cause}."));
            places(thread).iter().for_each(|place| log::error(format_args!("  {place}")));
        }
        cause.help().iter().for_each(|help| log::error(format_args!("  help: {help}.")));
    }
}

/// Where a thread is, and the calls that led there.
fn places(KernelThread { function, lines, .. }: &KernelThread) -> Vec<String> {
    let mut lines: Vec<_> = lines.iter().collect();
    lines.dedup();
    let Some((first, callers)) = lines.split_first() else { return vec![format!("in {function}")] };
    let callers = callers.iter().take(SHOWN).map(|line| format!("called at {line}"));
    std::iter::once(format!("at {first}")).chain(callers).collect()
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.writes { "writes" } else { "reads" }, count(self.size, "byte"))
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misaligned(access) => {
                write!(f, "{access} at the misaligned address {:#x}", access.address)
            }
            Self::OutsideGlobal(access) => {
                write!(f, "{access} at {:#x}, {}", access.address, surroundings(access.address).0)
            }
            Self::OutsideShared(access, None) => {
                write!(f, "overflows shared memory: it {access} far from any variable there")
            }
            Self::OutsideShared(access, Some((name, start, size))) => {
                let offset = access.address.wrapping_sub(*start).cast_signed();
                let name = name.as_ref().map_or("dynamic shared memory".into(), |name| {
                    format!("`{}`", names::demangle(name))
                });
                write!(f, "overflows shared memory: it {access} at offset {offset} of {name}")?;
                write!(f, ", which has {}", count(*size as u64, "byte"))
            }
            Self::OutsideStack(access, size) => {
                let offset = access.address as u32;
                write!(f, "overflows its stack: it {access} at offset {offset} of {size}")
            }
            Self::StackOverflow(size) => write!(f, "has a stack overflow: it has {size} bytes"),
            Self::Trap => f.write_str("executes `trap`, as a failed `assert` does"),
            Self::Assertion(condition) => write!(f, "fails the assertion `{condition}`"),
            Self::BadCall(0) => f.write_str("calls a function through a null pointer"),
            Self::BadCall(address) => {
                write!(f, "calls {address:#x}, which is not a device function")
            }
            Self::BadBranch(index) => write!(f, "jumps to the missing entry {index} of a table"),
            Self::BadBarrier(number) => write!(f, "uses barrier {number}, and there are 16"),
            Self::BadFree(address) => write!(f, "frees {address:#x}, which is not from its malloc"),
            Self::Deadlock(_) => {
                f.write_str("is in a deadlock: each of its threads waits for others")
            }
            Self::Undefined(name) => {
                write!(f, "needs `{}`, for which the image has no PTX", names::demangle(name))
            }
            Self::Refused(name, error, source) => {
                write!(f, "needs `{}`, which cannot be run: {error}", names::demangle(name))?;
                source.iter().try_for_each(|source| write!(f, " ({source})"))
            }
        }
    }
}

impl Cause {
    fn help(&self) -> Option<String> {
        Some(match self {
            Self::OutsideGlobal(access) => surroundings(access.address).1.into(),
            Self::Misaligned(_) => "a GPU needs each value at a multiple of its size".into(),
            Self::OutsideShared(_, Some((None, ..))) => {
                "ask for more with `ompx_dyn_cgroup_mem` or LIBOMPTARGET_SHARED_MEMORY_SIZE".into()
            }
            Self::OutsideStack(..) => {
                "check the indices of local arrays; one thread cannot use another's".into()
            }
            Self::StackOverflow(_) => {
                "recursion and `alloca` have only what LIBOMPTARGET_STACK_SIZE gives".into()
            }
            Self::BadCall(1..) => "a kernel cannot call through a pointer that the host made, \
                unless the function is `declare target indirect`; before clang 23, a function \
                pointer inside an array or a structure is not translated even then"
                .into(),
            Self::Deadlock(_) => "all threads of a team must reach the same barriers".into(),
            Self::Undefined(_) => format!("{ADVICE}. -foffload-lto keeps the device runtime's too"),
            _ => return None,
        })
    }
}

/// What a bad address of global memory is, and what to do about it.
fn surroundings(address: u64) -> (String, &'static str) {
    const CHECK: &str = "map all that the kernel uses; `lighter check` names the variable";
    const NULL: &str = "map all that the kernel uses; `lighter check` names the variable. A \
        kernel's `malloc` gives null once it has used LIBOMPTARGET_HEAP_SIZE";
    let at = address as usize;
    let near = Allocation::nearest(at, NEAR);
    let distance = |allocation: &Allocation| match at.checked_sub(allocation.range.end) {
        Some(after) => format!("{} after", count(after as u64, "byte")),
        None => format!("{} before", count(allocation.range.start.abs_diff(at) as u64, "byte")),
    };
    match near.as_deref() {
        _ if address.cast_signed().unsigned_abs() < NULL_REACH => {
            ("through a null pointer".into(), NULL)
        }
        Some(near @ Allocation { kind: Kind::Variable(name), .. }) => {
            (format!("{} `{}`", distance(near), names::demangle(name)), "check the index")
        }
        Some(near @ Allocation { kind: Kind::Heap, .. }) => {
            (format!("{} a block from its malloc", distance(near)), "check the index")
        }
        Some(near) => (format!("{} the nearest block of device memory", distance(near)), CHECK),
        None if Backing::surrounds(at) => {
            ("far from any device memory that is in use".into(), "check the index")
        }
        None => ("which is a host pointer, or else no longer device memory".into(), CHECK),
    }
}
