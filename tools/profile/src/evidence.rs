//! What can be learned of a copy from the bytes themselves. All of it is read outside the times
//! that are reported.

use std::ops::Range;

use lighter_core::device::Route;
use lighter_core::event::Direction;
use lighter_core::strided::Strided;
use lighter_core::{DeviceAddr, HostAddr};
use lighter_os::log::Component;
use lighter_tool_api::tool::Watched;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// How much of a GPU's memory is fetched at a time.
const FETCHED_BYTES: usize = 4 << 20;

/// Whether the host can read a device's memory.
pub fn is_readable(device: Watched) -> bool {
    device.backend.component == Component::Sim
}

/// Bytes that are being copied.
#[derive(Clone, Copy)]
pub struct Ends {
    host: HostAddr,
    device: DeviceAddr,
    size: usize,
    readable: bool,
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
    /// # Safety
    /// Both ends stay valid while it is used, and `readable` is the device's [`is_readable`].
    pub unsafe fn new(host: HostAddr, device: DeviceAddr, size: usize, readable: bool) -> Self {
        Self { host, device, size, readable }
    }

    /// Its addresses on the host and on the device.
    pub fn ranges(self) -> [Range<usize>; 2] {
        [self.host.0, self.device.0].map(|start| start..start + self.size)
    }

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
        // SAFETY: the runtime copies between both ends, and the host can read this device.
        self.readable && unsafe { bytes(self.host.0, self.size) == bytes(self.device.0, self.size) }
    }

    /// The hash of what the device holds. From a GPU, that takes a copy and a wait.
    pub fn device_hash(self, device: Watched) -> Option<u64> {
        if self.readable {
            // SAFETY: the runtime copies these bytes, and the host can read this device.
            return Some(xxh3_64(unsafe { bytes(self.device.0, self.size) }));
        }
        let (mut buffer, mut hasher) = (vec![0; self.size.min(FETCHED_BYTES)], Xxh3Default::new());
        for at in (0..self.size).step_by(FETCHED_BYTES) {
            let part = &mut buffer[..FETCHED_BYTES.min(self.size - at)];
            let to = HostAddr(part.as_mut_ptr().expose_provenance());
            let route = Route::Download { from: self.device.offset(at), to };
            device.engine.device().copy(route, &Strided::contiguous(part.len())).ok()?;
            hasher.update(part);
        }
        Some(hasher.digest())
    }

    fn hash(self) -> u64 {
        // SAFETY: the runtime is about to copy these bytes of the host's, or has just done so.
        xxh3_64(unsafe { bytes(self.host.0, self.size) })
    }
}

/// # Safety
/// They can be read for all of `'a`.
unsafe fn bytes<'a>(addr: usize, size: usize) -> &'a [u8] {
    // SAFETY: the caller promises that they can be read.
    unsafe { std::slice::from_raw_parts(addr as *const u8, size) }
}
