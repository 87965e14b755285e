//! All that the checker knows, under one lock. Accesses that the shadow allows never come here.

mod arena;
mod blame;
mod chunk;
mod compare;
mod deferred;
mod derived;
mod failure;
mod faults;
mod heap;
mod host;
mod kernel;
mod message;
mod naming;
mod pairs;
mod reader;
mod scope;
mod suspects;
mod transfer;
mod transit;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use lighter_os::spans::Spans;

pub use self::arena::Owner;
pub use self::heap::{Allocator, Stack};
pub use self::kernel::{Launch, Pointer};
pub use self::naming::rejoined;
pub use self::pairs::{History, Pair};
pub use self::suspects::{Bad, Origin};
pub use self::transit::{Carrier, is_any_in_transit};
use crate::access::{Access, Side};
use crate::report::Reports;
use crate::shadow::Span;

#[derive(Default)]
pub struct Ledger {
    pub reports: Reports,
    /// Whether each side may follow the other's pointers.
    pub unified_memory: bool,
    /// Whether `malloc` is glibc's.
    pub has_glibc_heap: bool,
    /// The host's memory that they may use in any case.
    pub shared: Spans<crate::shared::Sharing>,
    arena: arena::Arena,
    /// The mappings, by the addresses of their copy.
    pairs: Spans<Box<Pair>>,
    /// For each device, the address of the copy of each range of host memory.
    copies: Vec<Spans<usize>>,
    /// The device addresses of pointers that rightly differ from the host's.
    attached: BTreeSet<usize>,
    /// The parts of mappings that the host has touched since a kernel or transfer ran, by the
    /// address of their copy.
    open: BTreeMap<usize, compare::Open>,
    /// Why bytes of host memory are spoilt.
    losses: Spans<Arc<host::Loss>>,
    suspects: suspects::Suspects,
    derived: derived::Derived,
    transit: transit::Transit,
    /// The host's allocations, and who asked for each.
    heap: Spans<Allocator>,
    deferred: deferred::Tasks,
    readers: reader::Readers,
    /// The segments of the host's own code and data.
    statics: Spans<()>,
    /// The names of the variables in them.
    variables: Spans<Box<str>>,
    /// Host memory that the program has been told kernels may use.
    accessible: Spans<()>,
    /// The segments of device images.
    images: Spans<()>,
    /// All code that a return address may lie in.
    code: Spans<()>,
    stacks: Vec<Stack>,
    running: Vec<Launch>,
    /// Memory outside the devices that is valid until a kernel ends.
    lent: Vec<Span>,
}

static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);

thread_local! {
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static FORKING: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
}

/// The lock, and the `errno` that the program had.
struct Held(Option<MutexGuard<'static, Ledger>>, i32);

impl Held {
    fn take() -> Option<Self> {
        let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
        (!BUSY.replace(true))
            .then(|| Self(Some(LEDGER.lock().unwrap_or_else(PoisonError::into_inner)), errno))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0 = None;
        BUSY.set(false);
        set_errno(self.1);
    }
}

/// Runs `work` under the lock. A signal handler or a hook that interrupts such work gets `None`.
pub fn with<R>(work: impl FnOnce(&mut Ledger) -> R) -> Option<R> {
    Held::take()?.0.as_deref_mut().map(|ledger| crate::stack::with_room(|| work(ledger)))
}

pub fn set_errno(errno: i32) {
    // SAFETY: it is this thread's.
    unsafe { *libc::__errno_location() = errno };
}

/// Holds the lock across each `fork`, so that the child finds the ledger whole.
pub fn survive_forks() {
    extern "C" fn before() {
        FORKING.set(Held::take().map(ManuallyDrop::new));
    }
    extern "C" fn in_parent() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        in_parent();
        with(|ledger| ledger.reports.forked());
    }
    // SAFETY: the handlers take no arguments, and this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

impl Ledger {
    /// Judges an access that the shadow did not simply allow. What it reads counts as used.
    pub fn access(&mut self, access: &Access) {
        self.admit(access);
        if access.what.reads() {
            self.use_at_once(access);
        }
    }

    /// Admits an instruction's access, and returns whether it reads a bad value that is to be followed.
    pub fn admit_and_look(&mut self, access: &Access) -> bool {
        self.admit(access);
        access.what.reads() && self.load(access, &access.span, 0).is_some()
    }

    /// Judges where an access goes, and notes what it writes.
    pub fn admit(&mut self, access: &Access) {
        let on_device = self.is_device(access.span.start);
        match access.side {
            Side::Host if !on_device => self.host_access(access),
            // A kernel may call a function of the host's executable or of a library.
            Side::Host if self.running.is_empty() => self.host_reaches_device(access),
            _ if on_device => self.device_access(access),
            _ => self.kernel_leaves_device(access),
        }
    }

    pub fn is_device(&self, addr: usize) -> bool {
        self.arena.holds(addr) || self.images.at(addr).is_some()
    }
}
