//! What can be learned of a copy from the bytes themselves. All of it is read outside the times
//! that are reported, and none of it from a GPU.

use lighter_core::event::Direction;
use lighter_core::{DeviceAddr, HostAddr};
use lighter_host::log::Component;
use lighter_host::tool::Watched;

/// Whether the host can read a device's memory.
pub fn is_readable(device: Watched) -> bool {
    device.backend.component == Component::Sim
}

/// Bytes that are being copied. Whoever makes one promises that the runtime is about to follow
/// these addresses or has just done so, and sets `readable` by [`is_readable`].
#[derive(Clone, Copy)]
pub struct Ends {
    pub host: HostAddr,
    pub device: DeviceAddr,
    pub size: usize,
    pub readable: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// Of the bytes that were copied.
    pub hash: u64,
    /// Whether the destination held them already, if that is known.
    pub same: Option<bool>,
    /// For an upload: the construct's kernel left the bytes as they were.
    pub survived: bool,
    /// `hash` is of what a download is about to replace.
    provisional: bool,
}

impl Ends {
    /// Before the copy. `compare`: the destination may hold what an earlier copy carried.
    #[inline]
    pub fn before(self, direction: Direction, compare: bool) -> Evidence {
        let same = (compare && self.readable).then(|| self.agree());
        let provisional = direction == Direction::ToHost && compare && !self.readable;
        let hashed = direction == Direction::ToDevice || provisional;
        Evidence { hash: if hashed { self.hash() } else { 0 }, same, survived: false, provisional }
    }

    #[inline]
    pub fn after_download(self, evidence: &mut Evidence) {
        let before = std::mem::replace(&mut evidence.hash, self.hash());
        if evidence.provisional {
            evidence.same = Some(before == evidence.hash);
        }
    }

    /// Whether both ends are known to hold the same bytes.
    #[inline]
    pub fn agree(self) -> bool {
        // SAFETY: see the type.
        self.readable && unsafe { bytes(self.host.0, self.size) == bytes(self.device.0, self.size) }
    }

    fn hash(self) -> u64 {
        // SAFETY: see the type.
        unsafe { hash(self.host.0, self.size) }
    }
}

/// # Safety
/// The bytes can be read.
pub unsafe fn hash(addr: usize, size: usize) -> u64 {
    // SAFETY: the caller's promise.
    xxhash_rust::xxh3::xxh3_64(unsafe { bytes(addr, size) })
}

unsafe fn bytes<'a>(addr: usize, size: usize) -> &'a [u8] {
    // SAFETY: the caller promises that they can be read.
    unsafe { std::slice::from_raw_parts(addr as *const u8, size) }
}
