//! What each thread keeps, so that its constructs allocate nothing and share nothing.

use std::cell::{Cell, RefCell};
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

/// Scratch space for so many items is kept only from one large `target` to the next.
const MANY_ITEMS: usize = 1 << 17;

pub(crate) struct Context {
    pub construct: Construct<Growing>,
    /// Its entries as the compiler gave them, while it is observed.
    pub given: Vec<Entry>,
    /// The device and the call of `construct`.
    pub reached: Option<(&'static Device, Call)>,
    pub kernels: Kernels,
    /// With at least so many items in `construct`, its scratch space may be given back.
    shrinks_from: usize,
}

/// The address of every context, with its thread.
static CONTEXTS: Mutex<BTreeMap<usize, libc::pthread_t>> = Mutex::new(BTreeMap::new());

/// A thread's contexts that are not in use.
struct Idle {
    first: Cell<Option<Box<Context>>>,
    /// For constructs that start while another's kernel runs on the same thread.
    #[allow(clippy::vec_box, reason = "a context is known by its address")]
    others: RefCell<Vec<Box<Context>>>,
}

thread_local! {
    static IDLE: Idle = const { Idle { first: Cell::new(None), others: RefCell::new(Vec::new()) } };
}

/// The thread's context, until this is dropped. Exit handlers outlive that, and each get a new one.
pub(crate) struct Borrowed {
    context: ManuallyDrop<Box<Context>>,
    home: Option<&'static Idle>,
}

impl Borrowed {
    #[inline(always)]
    pub fn new() -> Self {
        // SAFETY: the reference cannot leave the thread, whose locals outlive the call that it is in.
        let home = IDLE.try_with(|idle| unsafe { &*std::ptr::from_ref(idle) }).ok();
        let context =
            home.and_then(|idle| idle.first.take()).unwrap_or_else(|| another_context(home));
        Self { context: ManuallyDrop::new(context), home }
    }
}

impl Drop for Borrowed {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut context = unsafe { ManuallyDrop::take(&mut self.context) };
        if context.construct.items() >= context.shrinks_from {
            context.shrink();
        }
        if let Some(idle) = self.home
            && let Some(inner) = idle.first.replace(Some(context))
        {
            idle.keep(inner);
        }
    }
}

impl Idle {
    #[cold]
    fn keep(&self, context: Box<Context>) {
        self.others.borrow_mut().push(context);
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
fn another_context(home: Option<&Idle>) -> Box<Context> {
    if let Some(context) = home.and_then(|idle| idle.others.borrow_mut().pop()) {
        return context;
    }
    helper_threads::watch_thread();
    let (construct, given, reached, kernels) = Default::default();
    let context =
        Box::new(Context { construct, given, reached, kernels, shrinks_from: MANY_ITEMS });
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
        let is_kept = self.construct.items() >= MANY_ITEMS && self.construct.is_target();
        self.shrinks_from = if is_kept { 0 } else { MANY_ITEMS };
        if !is_kept {
            (self.construct, self.given) = Default::default();
        }
    }
}
