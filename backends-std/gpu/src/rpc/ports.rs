//! The memory that client and server share, and how they take turns with it.
//!
//! A port has a header, a slot for each lane of a warp, and a flag for each side. It is the
//! client's while the flags are equal and the server's while they differ, and a side hands it over
//! by inverting its own flag. Only loads and stores cross the bus, so the GPU needs no atomic
//! operations on the host's memory.

use std::array::from_fn;
use std::iter::repeat;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::fatal;
use super::pace::Pace;

/// A warp that finds none free tries again. One thread serves them all, so more would only lengthen
/// the queue, and the look at every port that follows each kernel.
const PORTS: usize = 256;
/// LLVM 23's means to wake a server. It is left as zeros, which switch it off.
const DOORBELL_BYTES: usize = 64;

/// What one lane sends or receives in a turn.
pub type Slot = [u64; 8];

/// The server leaves this in each byte of a slot that carries nothing. No `int` is made of it, so
/// it shows that the next client has not written a word.
const BLANK: u8 = 0xa5;
const BLANK_SLOT: Slot = [u64::from_ne_bytes([BLANK; 8]); 8];

#[repr(C)]
struct Header {
    /// A bit for each lane that takes part.
    lanes: AtomicU64,
    /// LLVM 19 writes only the lower half.
    opcode: AtomicU32,
}

/// The addresses of the parts, as one side sees them. It is how LLVM 23's `rpc::Process` starts.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct End {
    pub ports: usize,
    pub doorbell: usize,
    /// The other side's flags.
    pub inbox: usize,
    /// This side's flags.
    pub outbox: usize,
    pub headers: usize,
    pub slots: usize,
}

pub struct Ports {
    end: End,
    lanes: usize,
}

impl Ports {
    const SLOTS: usize = DOORBELL_BYTES + PORTS * (2 * size_of::<u32>() + size_of::<Header>());

    /// The bytes that they take, for warps of so many lanes.
    pub fn size(lanes: usize) -> usize {
        Self::SLOTS + PORTS * lanes * size_of::<Slot>()
    }

    /// # Safety
    /// [`size`](Self::size) aligned bytes at `addr` are theirs for as long as they are used.
    pub unsafe fn new(addr: usize, lanes: usize) -> Self {
        // SAFETY: the caller gives `size` bytes, and all that is written lies within them.
        unsafe {
            let start = with_exposed_provenance_mut::<u8>(addr);
            start.write_bytes(BLANK, Self::size(lanes));
            start.write_bytes(0, Self::SLOTS);
        }
        let [outbox, inbox, headers] =
            [0, 1, 2].map(|part| addr + DOORBELL_BYTES + part * size_of::<[u32; PORTS]>());
        let slots = addr + Self::SLOTS;
        Self { end: End { ports: PORTS, doorbell: addr, inbox, outbox, headers, slots }, lanes }
    }

    pub fn client_end(&self) -> End {
        End { inbox: self.end.outbox, outbox: self.end.inbox, ..self.end }
    }

    /// Whether any port is the server's. Each kernel's end asks, so this uses the C library's
    /// vector code. The fence orders it as [`is_pending`](Self::is_pending) is.
    pub fn any_pending(&self) -> bool {
        let [inbox, outbox] = [self.end.inbox, self.end.outbox].map(with_exposed_provenance);
        // SAFETY: these are the flags. Only the lowest byte of one ever changes, so no read tears.
        let order = unsafe { libc::memcmp(inbox, outbox, size_of::<[u32; PORTS]>()) };
        fence(Acquire);
        order != 0
    }

    /// The ports that are the server's as it comes to them.
    pub fn pending(&self) -> impl Iterator<Item = usize> {
        (0..if self.any_pending() { PORTS } else { 0 }).filter(|&index| self.is_pending(index))
    }

    pub fn is_pending(&self, index: usize) -> bool {
        self.end.inbox(index).load(Acquire) != self.end.outbox(index).load(Acquire)
    }

    /// That of a port's latest request.
    pub fn opcode(&self, index: usize) -> u32 {
        self.end.header(index).opcode.load(Relaxed)
    }

    /// Drops the requests that wait.
    pub fn clear(&self) {
        let flag = |index| self.end.inbox(index).load(Acquire);
        self.pending().for_each(|index| self.end.outbox(index).store(flag(index), Release));
    }

    /// Opens a pending port. `is_deserted` tells whether every kernel has ended.
    pub fn open<'a>(&'a self, index: usize, is_deserted: &'a dyn Fn() -> bool) -> Port<'a> {
        let (active, lanes) = (self.end.header(index).lanes.load(Relaxed), self.lanes as u32);
        if active.checked_shr(lanes).unwrap_or(0) != 0 {
            fatal(format_args!("an RPC request has the lanes {active:#x} in a warp of {lanes}"));
        }
        Port {
            end: &self.end,
            own_lanes: 1,
            lanes,
            index: index as u32,
            flag: self.end.outbox(index).load(Relaxed),
            has_received: false,
            has_turn: true,
            active,
            is_deserted,
        }
    }
}

impl End {
    fn inbox(&self, index: usize) -> &AtomicU32 {
        // SAFETY: the ports' memory has an inbox for each port, and outlives `self`.
        unsafe { &(*with_exposed_provenance::<[_; PORTS]>(self.inbox))[index] }
    }

    fn outbox(&self, index: usize) -> &AtomicU32 {
        // SAFETY: the ports' memory has an outbox for each port, and outlives `self`.
        unsafe { &(*with_exposed_provenance::<[_; PORTS]>(self.outbox))[index] }
    }

    fn header(&self, index: usize) -> &Header {
        // SAFETY: the ports' memory has a header for each port, and outlives `self`.
        unsafe { &(*with_exposed_provenance::<[_; PORTS]>(self.headers))[index] }
    }
}

/// The warp died in the middle of its request.
pub struct Deserted;

pub type Result<T = ()> = std::result::Result<T, Deserted>;

/// One request. Each list that it takes or gives has an item for each active lane, in order.
/// Dropping it leaves the port to the client.
///
/// Up to `has_turn` it is LLVM 23's `rpc::Port`, on which callbacks work with their own code.
#[repr(C)]
pub struct Port<'a> {
    end: &'a End,
    own_lanes: u64,
    pub lanes: u32,
    index: u32,
    /// The value of the server's flag.
    flag: u32,
    /// Whether the last step was a receive.
    has_received: bool,
    has_turn: bool,
    active: u64,
    is_deserted: &'a dyn Fn() -> bool,
}

impl Port<'_> {
    /// How many lanes take part.
    pub fn active_lanes(&self) -> usize {
        self.active.count_ones() as usize
    }

    pub fn receive(&mut self) -> Result<Vec<Slot>> {
        if self.has_received {
            self.hand_over();
        }
        self.await_turn()?;
        self.has_received = true;
        // SAFETY: the slots are the server's in its turn.
        Ok(self.slots().map(|slot| unsafe { slot.read() }).collect())
    }

    /// Receives the first word of each slot.
    pub fn receive_words(&mut self) -> Result<Vec<u64>> {
        Ok(self.receive()?.iter().map(|slot| slot[0]).collect())
    }

    /// Sends each lane its first `N` words.
    pub fn send<const N: usize>(&mut self, all: impl IntoIterator<Item = [u64; N]>) -> Result {
        self.await_turn()?;
        for (place, words) in self.slots().zip(all) {
            let mut slot = BLANK_SLOT;
            slot[..N].copy_from_slice(&words);
            // SAFETY: the slots are the server's in its turn.
            unsafe { place.write(slot) };
        }
        self.hand_over();
        Ok(())
    }

    /// Sends each lane one word.
    pub fn reply(&mut self, results: impl IntoIterator<Item = u64>) -> Result {
        self.send(results.into_iter().map(|result| [result]))
    }

    /// Receives bytes. Each lane sends their number in a word, and then them, over as many turns
    /// as the longest needs.
    pub fn receive_bytes(&mut self) -> Result<Vec<Vec<u8>>> {
        let first = self.receive()?;
        let mut all: Vec<_> = first.iter().map(|slot| bytes_of(&slot[1..]).collect()).collect();
        for _ in 1..turns(first.iter().map(|slot| slot[0])) {
            for ((bytes, slot), [size, ..]) in all.iter_mut().zip(self.receive()?).zip(&first) {
                if Vec::len(bytes) < *size as usize {
                    bytes.extend(bytes_of(&slot));
                }
            }
        }
        all.iter_mut().zip(&first).for_each(|(bytes, slot)| Vec::truncate(bytes, slot[0] as usize));
        Ok(all)
    }

    /// Sends bytes in the same way.
    pub fn send_bytes<'b>(&mut self, all: &'b [Vec<u8>]) -> Result {
        let sizes = all.iter().map(|bytes| bytes.len() as u64);
        let stream = |(size, bytes): (u64, &'b Vec<u8>)| {
            size.to_le_bytes().into_iter().chain(bytes.iter().copied())
        };
        let mut streams: Vec<_> = sizes.clone().zip(all).map(stream).collect();
        (0..turns(sizes)).try_for_each(|_| self.send(streams.iter_mut().map(next_slot)))
    }

    fn slots(&self) -> impl Iterator<Item = *mut Slot> + use<> {
        let (lanes, active) = (self.lanes as usize, self.active);
        let first = self.end.slots + self.index as usize * lanes * size_of::<Slot>();
        let slot = move |lane| with_exposed_provenance_mut(first + lane * size_of::<Slot>());
        (0..lanes).filter(move |lane| active >> lane & 1 != 0).map(slot)
    }

    fn hand_over(&mut self) {
        (self.flag, self.has_turn, self.has_received) = (self.flag ^ 1, false, false);
        self.end.outbox(self.index as usize).store(self.flag, Release);
    }

    fn await_turn(&mut self) -> Result {
        let pace = Pace::start();
        while !self.has_turn {
            // This comes first, since a kernel may send its last packet and end.
            let is_deserted = (self.is_deserted)();
            self.has_turn = self.end.inbox(self.index as usize).load(Acquire) != self.flag;
            match self.has_turn {
                true => {}
                false if is_deserted => return Err(Deserted),
                false => pace.pause(std::thread::sleep),
            }
        }
        Ok(())
    }
}

impl Drop for Port<'_> {
    fn drop(&mut self) {
        if self.has_turn {
            _ = self.send(repeat([]));
        }
    }
}

/// How many turns carry a word and the greatest of these numbers of bytes.
fn turns(sizes: impl Iterator<Item = u64>) -> u64 {
    let longest = sizes.max().unwrap_or(0);
    longest.saturating_add(size_of::<u64>() as u64).div_ceil(size_of::<Slot>() as u64)
}

pub fn bytes_of(words: &[u64]) -> impl Iterator<Item = u8> {
    words.iter().flat_map(|word| word.to_le_bytes())
}

fn next_slot(bytes: &mut impl Iterator<Item = u8>) -> Slot {
    from_fn(|_| u64::from_le_bytes(from_fn(|_| bytes.next().unwrap_or(BLANK))))
}
