//! Global memory. An allocation lies in the host's address space, and one table lists them all.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use lighter_os::spans::Spans;

use crate::backing::Backing;

/// The widest access. One that is aligned and touches an allocation stays within its backing.
pub const WIDEST_ACCESS: usize = 32;

type Table = Spans<Arc<Allocation>>;

static TABLE: LazyLock<RwLock<Table>> = LazyLock::new(RwLock::default);

fn table() -> RwLockReadGuard<'static, Table> {
    TABLE.read().unwrap_or_else(PoisonError::into_inner)
}

fn table_mut() -> RwLockWriteGuard<'static, Table> {
    TABLE.write().unwrap_or_else(PoisonError::into_inner)
}

/// No other thread uses the table until the result is dropped.
pub fn freeze() -> impl Sized {
    table_mut()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    /// From `cuMemAlloc` or `cuMemAllocManaged`.
    Device,
    /// From `cuMemHostAlloc`.
    Pinned,
    /// The program's own, from `cuMemHostRegister`.
    Registered,
    /// From a kernel's `malloc`.
    Heap,
    /// An image's variable of this name.
    Variable(Box<str>),
}

/// A number of bytes that allocations draw on.
pub struct Budget {
    pub limit: AtomicUsize,
    pub used: AtomicUsize,
}

impl Budget {
    pub const fn new(limit: usize) -> Self {
        Self { limit: AtomicUsize::new(limit), used: AtomicUsize::new(0) }
    }

    fn take(&self, bytes: usize) -> bool {
        let fits = |total: &usize| *total <= self.limit.load(Relaxed);
        self.used
            .fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(fits))
            .is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// Its bytes stay valid for as long as it is held, so a free cannot pull them from under a kernel.
pub struct Allocation {
    pub range: Range<usize>,
    pub kind: Kind,
    budget: Option<&'static Budget>,
    is_freed: AtomicBool,
    _backing: Option<Backing>,
}

impl Allocation {
    /// Allocates zeros and lists them. An empty allocation gets one byte.
    pub fn new(
        kind: Kind,
        size: usize,
        align: usize,
        budget: Option<&'static Budget>,
    ) -> Option<Arc<Self>> {
        let (size, align) = (size.max(1), align.max(WIDEST_ACCESS));
        let backing = Backing::zeroed(size.checked_add(align + WIDEST_ACCESS)?)?;
        budget.is_none_or(|budget| budget.take(size)).then_some(())?;
        let start = backing.start().next_multiple_of(align);
        let (range, is_freed) = (start..start + size, AtomicBool::new(false));
        let new = Arc::new(Self { range, kind, budget, is_freed, _backing: Some(backing) });
        table_mut().insert(new.range.clone(), new.clone());
        Some(new)
    }

    /// Lists the program's own memory; false if some of it is listed already.
    pub fn register(range: Range<usize>) -> bool {
        let mut table = table_mut();
        let is_new = table.overlapping(&range).next().is_none();
        if is_new {
            let (kind, is_freed) = (Kind::Registered, AtomicBool::new(false));
            let new = Self { range: range.clone(), kind, budget: None, is_freed, _backing: None };
            table.insert(range, Arc::new(new));
        }
        is_new
    }

    /// One that has any of these bytes.
    pub fn touching(bytes: &Range<usize>) -> Option<Arc<Self>> {
        table().overlapping(bytes).next().map(|(_, found)| found.clone())
    }

    /// The one that lies nearest to `address`, if any is within `reach` bytes.
    pub fn nearest(address: usize, reach: usize) -> Option<Arc<Self>> {
        let (table, around) =
            (table(), address.saturating_sub(reach)..address.saturating_add(reach));
        let distance =
            |bytes: &Range<usize>| address.clamp(bytes.start, bytes.end).abs_diff(address);
        let found = table.overlapping(&around).min_by_key(|(bytes, _)| distance(bytes));
        found.map(|(_, found)| found.clone())
    }

    /// Frees the one of this kind that starts at `address`, if there is one. Kernels can still use
    /// it until it is [unlisted](Self::unlist).
    pub fn free(address: usize, kind: &Kind) -> Option<Arc<Self>> {
        let found = table().at(address)?.1.clone();
        let is_it = found.range.start == address && found.kind == *kind;
        (is_it && !found.is_freed.swap(true, Relaxed)).then_some(())?;
        found.budget.inspect(|budget| budget.give_back(found.range.len()));
        Some(found)
    }

    pub fn unlist(&self) {
        let _entry = table_mut().remove(self.range.start);
    }
}
