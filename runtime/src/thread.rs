//! What each thread keeps, so that its constructs allocate nothing and share nothing.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::hash_map;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use lighter_core::storage::Growing;
use lighter_core::{Construct, Entry, HostAddr};
use rustc_hash::FxHashMap;

use crate::device::Device;
use crate::job::Call;
use crate::loader::NamedKernel;
use crate::{Failure, helper_threads, library, lock};

/// Scratch space for more items than this is kept only from one large `target` to the next.
const MANY_ITEMS: usize = 1 << 17;

#[derive(Default)]
pub(crate) struct Context {
    pub construct: Construct<Growing>,
    /// Its entries as the compiler gave them, while it is observed.
    pub given: Vec<Entry>,
    /// The device and the call of `construct`.
    pub reached: Option<(&'static Device, Call)>,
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

/// The thread's context, until this is dropped. Exit handlers outlive that, and each get a new one.
pub(crate) struct Borrowed {
    context: ManuallyDrop<Box<Context>>,
    /// Where it goes back to. The thread's locals are not destroyed while one of its calls runs.
    home: Option<&'static Cell<Option<Box<Context>>>>,
}

impl Borrowed {
    #[inline(always)]
    pub fn new() -> Self {
        // SAFETY: the reference lives only for one call, and cannot leave the thread.
        let home = IDLE.try_with(|idle| unsafe { &*std::ptr::from_ref(idle) }).ok();
        let mut context = home.and_then(Cell::take).unwrap_or_else(new_context);
        if let (Some(home), Some(_)) = (home, &context.inner) {
            home.set(context.inner.take());
        }
        Self { context: ManuallyDrop::new(context), home }
    }
}

impl Drop for Borrowed {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut context = unsafe { ManuallyDrop::take(&mut self.context) };
        if context.swollen || context.construct.items() > MANY_ITEMS {
            context.shrink();
        }
        if let Some(home) = self.home {
            // Both places are empty, so there is nothing to drop.
            std::mem::forget(std::mem::replace(&mut context.inner, home.take()));
            std::mem::forget(home.replace(Some(context)));
        }
    }
}

impl Deref for Borrowed {
    type Target = Context;

    #[inline(always)]
    fn deref(&self) -> &Context {
        &self.context
    }
}

impl DerefMut for Borrowed {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Context {
        &mut self.context
    }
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
        if let Some((device, _)) = context.reached.filter(|(device, _)| !device.capabilities.remote)
        {
            device.engine.abandon(&mut context.construct);
        }
    }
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
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(unknown) => unknown.insert(device.find_kernel(id)?),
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
