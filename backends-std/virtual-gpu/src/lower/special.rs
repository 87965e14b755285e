//! Special registers, and other values that no register or constant holds.

use super::Lowering;
use crate::device::MULTIPROCESSORS;
use crate::machine::{LANES, Machine, Target, Word, row_of};

/// What a block's clock gains each time that it is read. Counting reads keeps runs alike, and a
/// large step keeps short the pauses that the device runtime makes before it tries a lock.
const TICKS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// These have an axis.
    Thread(usize),
    Threads(usize),
    Block(usize),
    Blocks(usize),
    Lane,
    /// The lanes below, at and above each lane, as far as they are included.
    LaneMask([bool; 3]),
    Warp,
    Multiprocessor,
    Clock,
    Nanoseconds,
    DynamicSharedBytes,
    Constant(u32),
}

impl Special {
    /// Whether a thread finds the same in every block of a launch.
    pub fn is_invariant(self) -> bool {
        !matches!(self, Self::Block(_) | Self::Multiprocessor | Self::Clock | Self::Nanoseconds)
    }

    pub fn named(name: &str) -> Option<Self> {
        if let Some((vector, axis)) = name.split_once('.') {
            let axis = ["x", "y", "z"].iter().position(|known| *known == axis)?;
            return Some(match vector {
                "%tid" => Self::Thread(axis),
                "%ntid" => Self::Threads(axis),
                "%ctaid" => Self::Block(axis),
                "%nctaid" => Self::Blocks(axis),
                _ => return None,
            });
        }
        Some(match name {
            "%laneid" => Self::Lane,
            "%lanemask_eq" => Self::LaneMask([false, true, false]),
            "%lanemask_lt" => Self::LaneMask([true, false, false]),
            "%lanemask_le" => Self::LaneMask([true, true, false]),
            "%lanemask_gt" => Self::LaneMask([false, false, true]),
            "%lanemask_ge" => Self::LaneMask([false, true, true]),
            "%warpid" => Self::Warp,
            "%nwarpid" => Self::Constant(64),
            "%smid" => Self::Multiprocessor,
            "%nsmid" => Self::Constant(MULTIPROCESSORS),
            "%clock" | "%clock64" => Self::Clock,
            "%globaltimer" | "%globaltimer_lo" => Self::Nanoseconds,
            "%dynamic_smem_size" => Self::DynamicSharedBytes,
            "WARP_SZ" => Self::Constant(LANES as u32),
            _ => return None,
        })
    }
}

fn lane_mask([below, own, above]: [bool; 3], lane: usize) -> u64 {
    let bit = 1u32 << lane;
    let parts = [(below, bit - 1), (own, bit), (above, !(bit - 1) ^ bit)];
    parts.into_iter().filter(|&(included, _)| included).map(|(_, bits)| u64::from(bits)).sum()
}

fn nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes that structure.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl Lowering<'_> {
    pub(super) fn read_special<W: Word>(&mut self, special: Special, to: Target<W>) {
        match special {
            Special::Thread(axis) => self.fill_each(to, move |machine, lane| {
                machine.launch.threads[machine.warp.index][axis][lane].into()
            }),
            Special::Lane => self.fill_each(to, |_, lane| lane as u64),
            Special::LaneMask(parts) => self.fill_each(to, move |_, lane| lane_mask(parts, lane)),
            Special::Threads(axis) => self.fill(to, move |m| m.launch.grid.threads[axis].into()),
            Special::Blocks(axis) => self.fill(to, move |m| m.launch.grid.blocks[axis].into()),
            Special::Block(axis) => self.fill(to, move |m| m.block.coordinates[axis].into()),
            Special::Warp => self.fill(to, |m| m.warp.index as u64),
            Special::Multiprocessor => {
                self.fill(to, |m| m.block.index % u64::from(MULTIPROCESSORS))
            }
            Special::Clock => self.fill(to, |machine| {
                machine.block.clock += TICKS;
                machine.block.clock
            }),
            Special::Nanoseconds => self.fill(to, |_| nanoseconds()),
            Special::DynamicSharedBytes => self.fill(to, |m| m.launch.shared_bytes as u64),
            Special::Constant(value) => self.fill(to, move |_| value.into()),
        }
    }

    /// Gives all active lanes one value.
    pub fn fill<W: Word>(
        &mut self,
        to: Target<W>,
        value: impl Fn(&mut Machine<'_>) -> u64 + Send + Sync + 'static,
    ) {
        self.emit(
            #[inline(always)]
            move |machine| {
                let word = W::truncate(value(machine));
                machine.compute(to, |_, _| word);
                Ok(())
            },
        );
    }

    fn fill_each<W: Word>(
        &mut self,
        to: Target<W>,
        value: impl Fn(&Machine<'_>, usize) -> u64 + Send + Sync + 'static,
    ) {
        self.emit(
            #[inline(always)]
            move |machine| {
                machine.write(to, &row_of(|lane| W::truncate(value(machine, lane))));
                Ok(())
            },
        );
    }
}
