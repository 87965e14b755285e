//! Idle allocations of one device, and the rule that bounds them.

use core::alloc::Layout;

use crate::storage::{Buffer, List, Storage};
use crate::{Device, DeviceAddr, DeviceError};

/// The list is searched from end to end, so it stays short.
const MOST_BLOCKS: usize = 128;
/// What may be idle however little the program has used.
const ALLOWANCE: usize = 16 << 20;

pub(crate) struct Reserve<S: Storage> {
    /// Oldest first.
    idle: List<S::Pool, (DeviceAddr, Layout)>,
    idle_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
    /// The bytes in blocks that the items of a data construct share.
    pub packed_bytes: usize,
}

impl<S: Storage> Default for Reserve<S> {
    fn default() -> Self {
        Self {
            idle: Default::default(),
            idle_bytes: 0,
            used_bytes: 0,
            peak_bytes: 0,
            packed_bytes: 0,
        }
    }
}

impl<S: Storage> Reserve<S> {
    /// The smallest idle block that `wanted` fills more than half of, with at most `slack` bytes
    /// left over, or else a new one.
    pub fn take(
        &mut self,
        wanted: Layout,
        slack: usize,
        device: &impl Device,
    ) -> Result<(DeviceAddr, Layout), DeviceError> {
        let block = match self.best_fit(wanted, slack) {
            Some(at) => self.remove(at),
            None => (device.allocate(wanted)?, wanted),
        };
        self.used_bytes += block.1.size();
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        Ok(block)
    }

    fn best_fit(&self, wanted: Layout, slack: usize) -> Option<usize> {
        let (mut best, mut bound) = (None, wanted.size() + wanted.size().min(slack + 1));
        for (at, (addr, layout)) in self.idle.iter().enumerate().rev() {
            if (wanted.size()..bound).contains(&layout.size()) && addr.0 & (wanted.align() - 1) == 0
            {
                (best, bound) = (Some(at), layout.size());
                if bound == wanted.size() {
                    break;
                }
            }
        }
        best
    }

    /// Keeps a block, and frees the oldest ones until what is idle is within `limit` and within
    /// twice the most that was ever in use.
    pub fn give(&mut self, addr: DeviceAddr, layout: Layout, limit: usize, device: &impl Device) {
        self.used_bytes -= layout.size();
        if self.idle.add((addr, layout)).is_err() {
            return device.free(addr, layout);
        }
        self.idle_bytes += layout.size();
        self.shrink(limit.min(self.peak_bytes.saturating_mul(2).max(ALLOWANCE)), device);
    }

    /// Frees the oldest blocks until at most `bytes` are idle.
    pub fn shrink(&mut self, bytes: usize, device: &impl Device) {
        while self.idle_bytes > bytes || self.idle.len() > MOST_BLOCKS {
            let (addr, layout) = self.remove(0);
            device.free(addr, layout);
        }
    }

    fn remove(&mut self, at: usize) -> (DeviceAddr, Layout) {
        let (block, last) = (self.idle[at], self.idle.len() - 1);
        self.idle.copy_within(at + 1.., at);
        self.idle.keep(last);
        self.idle_bytes -= block.1.size();
        block
    }
}
