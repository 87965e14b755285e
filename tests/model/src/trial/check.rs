//! What must hold between any two steps.

use lighter_core::storage::Storage;
use lighter_core::{Counts, DeviceRange, HostAddr};

use super::Trial;
use crate::model::{Origin, Replica};

const PAGE: usize = 4096;
const LARGEST_SLAB: usize = 256 << 10;

impl<S: Storage> Trial<'_, S> {
    pub(super) fn check_all(&self) {
        self.check_table(|expected, actual| expected == actual);
        self.check_memory();
    }

    /// The engine lists the model's mappings and no others, and finds them by either end.
    pub(super) fn check_table(&self, counts_agree: impl Fn(Counts, Counts) -> bool) {
        let mut listed = 0;
        self.engine.mappings(|mapping| {
            let replica = self.model.listed().find(|(_, replica)| replica.is(mapping));
            let counts = replica.map(|(_, replica)| replica.counts);
            let agree = counts.is_some_and(|counts| counts_agree(counts, mapping.counts));
            assert!(agree, "{mapping:x?} has {counts:?} in the model");
            listed += 1;
            None
        });
        assert_eq!(listed, self.model.listed().count(), "mappings");
        for (_, Replica { host, .. }) in self.model.listed() {
            for addr in [host.begin.0 - 1, host.begin.0, host.end.0 - 1, host.end.0].map(HostAddr) {
                let expected = self.model.meeting(addr.range(1)).next();
                let expected = expected.map(|index| self.model.replicas[index].host);
                assert_eq!(self.engine.mapping_at(addr).map(|mapping| mapping.host), expected);
                assert_eq!(self.engine.is_present(addr), expected.is_some());
            }
        }
    }

    /// Both sides hold the model's bytes, and the copies are aligned and apart.
    pub(super) fn check_memory(&self) {
        let mut blocks = self.allocations.clone();
        let mut listed = 0;
        self.engine.allocations(|block| listed += usize::from(blocks.contains(&block)));
        assert_eq!(listed, blocks.len(), "the program's allocations");
        assert!(blocks.iter().all(|&block| self.engine.allocation_at(block.begin) == Some(block)));

        let state = self.engine.device().state();
        for (addr, bytes) in self.model.host.blocks() {
            compare("host", addr, bytes, state.host.read(addr, bytes.len()));
        }
        for replica @ Replica { host, device, bytes, origin, .. } in &self.model.replicas {
            compare("device", host.begin.0, bytes, state.device.read(device.0, host.size()));
            if !matches!(origin, Origin::Associated(_)) {
                let align = alignment(replica).min(self.config.alignment);
                assert_eq!(device.0 % align, host.begin.0 % align, "{host:x?} is at {device}");
                blocks.push(device.range(host.size()));
            }
        }
        blocks.sort_by_key(|block| block.begin);
        let apart = |pair: &[DeviceRange]| pair[0].end <= pair[1].begin;
        assert!(blocks.windows(2).all(apart), "blocks overlap: {blocks:x?}");
    }

    /// With nothing mapped, the pool has only its idle blocks and some slabs.
    pub(super) fn check_idle_pool(&self) {
        let (state, pool) = (self.engine.device().state(), self.config.pool);
        let slab = pool.largest.saturating_mul(2 * PAGE).min(2 * LARGEST_SLAB);
        let sizes = state.blocks.values().map(|layout| layout.size());
        let idle: usize = sizes.filter(|&size| size >= slab).sum();
        assert!(idle <= pool.idle, "{idle} bytes are idle");
    }
}

/// What the type of a variable may rely on, for all that the engine knows.
fn alignment(Replica { host, base, .. }: &Replica) -> usize {
    let natural = |addr: HostAddr| 1 << addr.0.trailing_zeros();
    let structure = if host.begin.since(*base) < PAGE { natural(*base) } else { 1 };
    natural(host.begin).max(structure).min(PAGE.max(1 << host.size().ilog2()))
}

fn compare(side: &str, host: usize, expected: &[u8], actual: &[u8]) {
    if expected != actual {
        let at = expected.iter().zip(actual).take_while(|(one, other)| one == other).count();
        panic!("the {side}'s byte for {:#x} is {}, not {}", host + at, actual[at], expected[at]);
    }
}
