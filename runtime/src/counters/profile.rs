//! A raw profile in the host's memory, and the call by which the program's profile library writes it.

use std::arch::asm;
use std::ffi::{CStr, c_char};
use std::ops::Range;

use lighter_device_api::Error;

pub const WORD: usize = size_of::<usize>();
/// The size of a function's record in LLVM 23.
const RECORD_BYTES: usize = 72;

/// The parts of a profile in one buffer, since each record holds distances to its counters.
#[derive(Default)]
pub struct Profile {
    pub bytes: Vec<u8>,
    /// They come first.
    pub records: Range<usize>,
    pub counters: Range<usize>,
    /// `None` before LLVM 23.
    pub uniform: Option<Range<usize>>,
    pub names: Range<usize>,
    pub version: u64,
}

/// A part's first address and its end, which travel as two arguments.
type Bound = *const u8;
type Writer22 =
    unsafe extern "C" fn(*const c_char, Bound, Bound, Bound, Bound, Bound, Bound, &u64) -> i32;
type Writer23 = unsafe extern "C" fn(
    *const c_char,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    &u64,
) -> i32;

impl Profile {
    pub fn push(&mut self, part: &[u8]) -> Range<usize> {
        self.bytes.extend(part);
        self.bytes.len() - part.len()..self.bytes.len()
    }

    pub fn field(&mut self, at: usize) -> &mut [u8; WORD] {
        self.bytes[at..].first_chunk_mut().expect("a field lies within its part")
    }

    /// Corrects a field of each record for a part that starts `here` bytes after the records, and
    /// `on_device` bytes after them there.
    pub fn rebase(&mut self, field: usize, here: usize, on_device: usize) {
        for record in 0..self.records.len() / RECORD_BYTES {
            let field = self.field(record * RECORD_BYTES + field);
            let distance = usize::from_le_bytes(*field).wrapping_sub(on_device).wrapping_add(here);
            *field = distance.to_le_bytes();
        }
    }

    pub fn write(&self, triple: &CStr) -> Result<(), Error> {
        let unlinked = "the program has no profile library; link it with -fprofile-generate";
        let writer = writer().ok_or_else(|| Error::Other(unlinked.into()))?;
        let part = |range: &Range<usize>| self.bytes[range.clone()].as_ptr_range();
        let [r, c, n] = [&self.records, &self.counters, &self.names].map(part);
        let (triple, version) = (triple.as_ptr(), &self.version);
        // SAFETY: the library is of the compiler that made the image, and only reads the parts.
        let status = unsafe {
            match self.uniform.as_ref().map(part) {
                None => {
                    let write: Writer22 = std::mem::transmute(writer);
                    write(triple, r.start, r.end, c.start, c.end, n.start, n.end, version)
                }
                Some(u) => {
                    let write: Writer23 = std::mem::transmute(writer);
                    write(
                        triple, r.start, r.end, c.start, c.end, u.start, u.end, n.start, n.end,
                        version,
                    )
                }
            }
        };
        (status == 0).then_some(()).ok_or_else(|| Error::Other("the file cannot be written".into()))
    }
}

/// A weak reference, unlike `dlsym`, makes the linker export the function from an executable.
fn writer() -> Option<*const ()> {
    let address: *const ();
    // SAFETY: it only reads the symbol's entry in the global offset table.
    unsafe {
        asm!(
            ".weak __llvm_write_custom_profile",
            "mov {}, qword ptr [rip + __llvm_write_custom_profile@GOTPCREL]",
            out(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
    (!address.is_null()).then_some(address)
}
