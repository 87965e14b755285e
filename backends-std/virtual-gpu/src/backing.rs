//! The host's memory behind allocations. Nothing else lies in or near it, so an address there that
//! no allocation holds is certainly a kernel's mistake.

use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use lighter_os::spans::Spans;
use memmap2::{Advice, MmapMut, MmapOptions};
use rustc_hash::FxHashMap;

/// The unused bytes on either side of a slot's contents, and of a mapping's.
const GAP: usize = 64;
const MARGIN: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// From this size a backing is mapped, so that its pages cost nothing until they are used.
const MAPPED_BYTES: usize = 64 << 10;
/// Smaller ones are slots, which are cut from mappings of this size.
const CHUNK_BYTES: usize = 16 << 20;

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// No other thread makes or drops a backing until the result is dropped.
pub fn freeze() -> impl Sized {
    pool()
}

#[derive(Default)]
struct Pool {
    mappings: Spans<MmapMut>,
    /// What is left of the newest chunk.
    rest: Range<usize>,
    /// The starts of the slots that can be used again, by their size.
    idle: FxHashMap<usize, Vec<usize>>,
}

impl Pool {
    /// Maps `size` zeros between two margins, and returns their address.
    fn map(&mut self, size: usize) -> Option<usize> {
        let (is_small, size) = (size < HUGE_PAGE, size.checked_add(2 * MARGIN)?);
        let mut mapping = MmapOptions::new().len(size).no_reserve_swap().map_anon().ok()?;
        // Where the system gives huge pages unasked, one would take the margins in.
        if is_small {
            _ = mapping.advise(Advice::NoHugePage);
        }
        let start = mapping.as_mut_ptr().expose_provenance();
        self.mappings.insert(start..start + size, mapping);
        Some(start + MARGIN)
    }

    fn slot(&mut self, size: usize) -> Option<usize> {
        if let Some(start) = self.idle.get_mut(&size).and_then(Vec::pop) {
            // SAFETY: the slot lies in a chunk, which is never unmapped, and nothing holds it.
            unsafe { (start as *mut u8).write_bytes(0, size) };
            return Some(start);
        }
        if self.rest.len() < size {
            self.rest = self.map(CHUNK_BYTES).map(|start| start..start + CHUNK_BYTES)?;
        }
        self.rest.start += size;
        Some(self.rest.start - size)
    }
}

pub enum Backing {
    Slot { start: usize, size: usize },
    Mapped { start: usize },
}

impl Backing {
    pub fn zeroed(size: usize) -> Option<Self> {
        if size >= MAPPED_BYTES {
            return pool().map(size).map(|start| Self::Mapped { start });
        }
        let size = (size + 2 * GAP).next_power_of_two();
        pool().slot(size).map(|start| Self::Slot { start, size })
    }

    pub fn start(&self) -> usize {
        match *self {
            Self::Slot { start, .. } => start + GAP,
            Self::Mapped { start } => start,
        }
    }

    /// Whether `address` is in a backing, or in the unused memory around them.
    pub fn surrounds(address: usize) -> bool {
        pool().mappings.at(address).is_some()
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        match *self {
            Self::Slot { start, size } => pool().idle.entry(size).or_default().push(start),
            Self::Mapped { start } => {
                // It is unmapped once the lock is free, since that may take long.
                let _mapping = pool().mappings.remove(start - MARGIN);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Backing, MAPPED_BYTES};

    #[test]
    fn a_small_mapping_gets_no_huge_pages() {
        let backing = Backing::zeroed(MAPPED_BYTES).unwrap();
        let holds_it = |line: &str| {
            let mut ends = line.split(['-', ' ']).map(|end| usize::from_str_radix(end, 16).ok());
            Some((ends.next()??..ends.next()??).contains(&backing.start()))
        };
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let mut entry = maps.lines().skip_while(|line| holds_it(line) != Some(true));
        let flags = entry.find(|line| line.starts_with("VmFlags:")).unwrap();
        let has_huge_pages = std::fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap();
        assert_eq!(flags.contains(" nh"), has_huge_pages, "{flags}");
    }
}
