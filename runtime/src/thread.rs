//! What each thread keeps, so that its constructs allocate nothing and share nothing.

use std::cell::Cell;

use lighter_core::storage::Growing;
use lighter_core::{Construct, HostAddr};
use rustc_hash::FxHashMap;

use crate::device::Device;
use crate::loader::NamedKernel;
use crate::{Failure, library};

/// Scratch space for more items than this is kept only from one large `target` to the next.
const MANY_ITEMS: usize = 1 << 17;

#[derive(Default)]
pub(crate) struct Context {
    pub construct: Construct<Growing>,
    /// By device number and host address.
    kernels: FxHashMap<(usize, HostAddr), NamedKernel>,
    /// The generation of libraries that `kernels` stands for.
    generation: usize,
    /// Whether `construct` has held very many items.
    swollen: bool,
    /// For a construct that starts while this one's kernel runs on the same thread.
    inner: Option<Box<Context>>,
}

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
    Box::default()
}

/// A number that tends to differ between threads.
#[inline]
pub(crate) fn lane() -> usize {
    let on_stack = 0u8;
    let region = &raw const on_stack as usize >> 22;
    region ^ region >> 4
}

impl Context {
    #[inline(always)]
    pub fn kernel(&mut self, device: &Device, id: HostAddr) -> Result<NamedKernel, Failure> {
        match self.kernels.get(&(device.number, id)) {
            Some(&kernel) if self.generation == library::generation() => Ok(kernel),
            _ => self.learn(device, id),
        }
    }

    #[cold]
    fn learn(&mut self, device: &Device, id: HostAddr) -> Result<NamedKernel, Failure> {
        let generation = library::generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.kernels.clear();
        }
        let kernel = device.find_kernel(id)?;
        self.kernels.insert((device.number, id), kernel);
        Ok(kernel)
    }

    #[cold]
    fn shrink(&mut self) {
        self.swollen = self.construct.items() > MANY_ITEMS && self.construct.is_target();
        if !self.swollen {
            self.construct = Construct::default();
        }
    }
}
