//! Bytes at made-up addresses.

use std::collections::BTreeMap;

use lighter_core::HostAddr;
use lighter_core::device::HostMemory;

/// Separate blocks of bytes. An access that does not lie inside one of them panics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory(BTreeMap<usize, Vec<u8>>);

impl Memory {
    /// Adds a block.
    pub fn insert(&mut self, addr: usize, bytes: Vec<u8>) {
        self.0.insert(addr, bytes);
    }

    /// Removes the block that starts at `addr`.
    pub fn remove(&mut self, addr: usize) {
        self.0.remove(&addr);
    }

    /// The `size` bytes at `addr`.
    pub fn read(&self, addr: usize, size: usize) -> &[u8] {
        let block = self.0.range(..=addr).next_back();
        let bytes = block.and_then(|(start, bytes)| bytes.get(addr - start..addr - start + size));
        bytes.unwrap_or_else(|| panic!("{size} bytes at {addr:#x} are in no live block"))
    }

    /// The same, to change.
    pub fn bytes(&mut self, addr: usize, size: usize) -> &mut [u8] {
        self.read(addr, size);
        let (start, bytes) = self.0.range_mut(..=addr).next_back().expect("it was read");
        &mut bytes[addr - start..][..size]
    }

    /// Stores `bytes` at `addr`.
    pub fn write(&mut self, addr: usize, bytes: &[u8]) {
        self.bytes(addr, bytes.len()).copy_from_slice(bytes);
    }

    /// The word at `addr`.
    pub fn word(&self, addr: usize) -> usize {
        usize::from_ne_bytes(self.read(addr, size_of::<usize>()).try_into().expect("a word"))
    }

    /// Stores a word at `addr`.
    pub fn set_word(&mut self, addr: usize, value: usize) {
        self.write(addr, &value.to_ne_bytes());
    }

    /// Each block, with its address.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.0.iter().map(|(&addr, bytes)| (addr, &bytes[..]))
    }
}

impl HostMemory for Memory {
    fn read_pointer(&self, addr: HostAddr) -> HostAddr {
        HostAddr(self.word(addr.0))
    }
}
