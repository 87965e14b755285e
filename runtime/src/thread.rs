//! What each thread keeps, so that its constructs allocate nothing and share nothing.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

use lighter_core::storage::Growing;
use lighter_core::{Construct, HostAddr};
use rustc_hash::FxHashMap;

use crate::device::Device;
use crate::loader::NamedKernel;
use crate::{Failure, helper_threads, library, lock};

/// Scratch space for more items than this is kept only from one large `target` to the next.
const MANY_ITEMS: usize = 1 << 17;

#[derive(Default)]
pub(crate) struct Context {
    pub construct: Construct<Growing>,
    /// The device of `construct`.
    pub device: Option<&'static Device>,
    pub kernels: Kernels,
    /// Whether `construct` has held very many items.
    swollen: bool,
    /// For a construct that starts while this one's kernel runs on the same thread.
    inner: Option<Box<Context>>,
}

/// The address of every context, with its thread.
static CONTEXTS: Mutex<BTreeMap<usize, libc::pthread_t>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IDLE: Cell<Option<Box<Context>>> = const { Cell::new(None) };
}

/// Lends the thread's context. In exit handlers, which outlive it, each call gets a new one.
#[inline(always)]
pub(crate) fn with<R>(work: impl FnOnce(&mut Context) -> R) -> R {
    let idle = IDLE.try_with(std::ptr::from_ref).ok();
    // SAFETY: the thread's locals are not destroyed while one of its calls is running.
    let idle = idle.map(|idle| unsafe { &*idle });
    let mut context = idle.and_then(Cell::take).unwrap_or_else(new_context);
    if let (Some(idle), Some(_)) = (idle, &context.inner) {
        idle.set(context.inner.take());
    }
    let result = work(&mut context);
    if context.swollen || context.construct.items() > MANY_ITEMS {
        context.shrink();
    }
    if let Some(idle) = idle {
        std::mem::forget(std::mem::replace(&mut context.inner, idle.take()));
        std::mem::forget(idle.replace(Some(context)));
    }
    result
}

#[cold]
fn new_context() -> Box<Context> {
    helper_threads::watch_thread();
    let context = Box::<Context>::default();
    lock(&CONTEXTS).insert((&raw const *context).expose_provenance(), current());
    context
}

impl Drop for Context {
    fn drop(&mut self) {
        lock(&CONTEXTS).remove(&std::ptr::from_mut(self).addr());
    }
}

fn current() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// In the child of a `fork`, ends the constructs of the threads that it does not have, so that
/// their data is neither busy nor mapped for ever. A GPU's driver does not serve a child at all.
pub(crate) fn abandon_others() {
    let others: Vec<_> = lock(&CONTEXTS).extract_if(.., |_, owner| *owner != current()).collect();
    for (addr, _) in others {
        // SAFETY: a context is listed while it lives, and the only thread that used it is gone.
        let context = unsafe { &mut *std::ptr::with_exposed_provenance_mut::<Context>(addr) };
        if let Some(device) = context.device.filter(|device| !device.capabilities.remote) {
            device.engine.abandon(&mut context.construct);
        }
    }
}

/// A number that tends to differ between threads.
#[inline]
pub(crate) fn lane() -> usize {
    let on_stack = 0u8;
    let region = &raw const on_stack as usize >> 22;
    region ^ region >> 4
}

/// The kernels that a thread has launched, by device number and host address.
#[derive(Default)]
pub(crate) struct Kernels {
    known: FxHashMap<(usize, HostAddr), NamedKernel>,
    /// The generation of libraries that they are from.
    generation: usize,
    /// Some of them again, each in the one place that its address gives it.
    recent: [Option<Recent>; 32],
}

struct Recent {
    key: (usize, HostAddr, usize),
    kernel: NamedKernel,
}

impl Kernels {
    #[inline(always)]
    pub fn get(&mut self, device: &Device, id: HostAddr) -> Result<&NamedKernel, Failure> {
        // The addresses that stand for kernels are those of consecutive bytes.
        let (place, key) = (id.0 % self.recent.len(), (device.number, id, library::generation()));
        if self.recent[place].as_ref().is_none_or(|recent| recent.key != key) {
            self.recent[place] = Some(Recent { key, kernel: self.look_up(device, id, key.2)? });
        }
        Ok(&self.recent[place].as_ref().expect("it was just set").kernel)
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        device: &Device,
        id: HostAddr,
        generation: usize,
    ) -> Result<NamedKernel, Failure> {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.known.clear();
        }
        Ok(*match self.known.entry((device.number, id)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(device.find_kernel(id)?),
        })
    }
}

impl Context {
    #[cold]
    fn shrink(&mut self) {
        self.swollen = self.construct.items() > MANY_ITEMS && self.construct.is_target();
        if !self.swollen {
            self.construct = Construct::default();
        }
    }
}
