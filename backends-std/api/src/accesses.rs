//! The hook through which a device that interprets its kernels shows a tool their loads and stores.

use std::ops::Range;

use lighter_image::lines::SourceLine;

/// Judges accesses of global memory. It hears of all but the memory that the device keeps for
/// itself, such as the heap of `malloc`. Any thread may call it.
pub trait AccessObserver: Sync {
    /// Whether a kernel's load or store of these bytes is plainly right, and can be made.
    /// It is asked about nearly every access, so it must be quick.
    fn allows(&self, bytes: Range<usize>, purpose: Purpose) -> bool;

    /// Judges any other access, and returns whether it can be made all the same.
    fn judge(&self, access: &KernelAccess) -> bool;

    /// Whether it follows the state of the image's variable at `addr`.
    fn watches(&self, addr: usize) -> bool;
}

/// What a kernel does with the bytes. Compilers load more than a program reads, so it matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// They are written.
    Write,
    /// They are stored again with some bits set or cleared, which is how a bit-field is written.
    Merge,
    /// They are one value.
    Value,
    /// They are only stored elsewhere, and may be the padding of a structure that is copied in pieces.
    Copy {
        /// How many bytes of the structure may lie before them.
        before: u16,
        /// How many may lie after them.
        after: u16,
        /// The register that holds them, if all that reads it is one [`Paste`](Self::Paste).
        through: Option<u16>,
    },
    /// They are written with the thread's last [`Copy`](Self::Copy) through this register.
    Paste(u16),
    /// They are several values. Each mask has a bit for each, from the lowest address.
    Vector {
        /// How many there are.
        count: u8,
        /// Those that are certainly computed on.
        used: u8,
        /// Those that anything reads. One that is not also used may be padding.
        read: u8,
    },
    /// Only some of them may count, as in the word around a `char` that is updated atomically.
    Part,
}

impl Purpose {
    /// Whether the bytes are stored, and not loaded.
    pub fn is_store(self) -> bool {
        matches!(self, Self::Write | Self::Paste(_))
    }
}

/// One thread's access.
#[derive(Clone, Debug)]
pub struct KernelAccess {
    /// The addresses.
    pub bytes: Range<usize>,
    /// What becomes of them.
    pub purpose: Purpose,
    /// Who makes it, and where.
    pub thread: KernelThread,
}

/// A thread of a kernel, at some point in its run.
#[derive(Clone, Debug)]
pub struct KernelThread {
    /// The number of its block, counted through all dimensions.
    pub team: u64,
    /// Its number in the block, likewise.
    pub thread: u32,
    /// The function that it is in.
    pub function: String,
    /// Its source line and those of the calls that led there, as far as they are known.
    pub lines: Vec<SourceLine>,
}
