//! The registers of a thread that has stopped in the checker.

use std::arch::x86_64::__cpuid_count;
use std::sync::LazyLock;

use iced_x86::Register;

use crate::access::{RED_ZONE, WIDEST};

/// What `trap::suspend` saves, and takes up again.
#[repr(C)]
pub struct Registers {
    /// By their numbers. That of the stack pointer is set by the handler.
    pub general: [u64; 16],
    pub flags: u64,
    /// The stack pointer with which the thread returns. The address to go on at lies there.
    resumes_with: usize,
}

impl Registers {
    /// Has the thread go on at `code`, with `sp` as its stack pointer.
    ///
    /// # Safety
    /// The word below the red zone of `sp` is not in use.
    pub unsafe fn resume_at(&mut self, code: usize, sp: usize) {
        self.resumes_with = sp - RED_ZONE as usize - size_of::<usize>();
        // SAFETY: it is the word that the caller gives up.
        unsafe { (self.resumes_with as *mut usize).write_unaligned(code) };
    }
}

/// The parts of the area that `xsave` writes, by their numbers.
const SSE: usize = 1;
const AVX: usize = 2;
const MASKS: usize = 5;
const ZMM_HALVES: usize = 6;
const HIGH_ZMM: usize = 7;
/// Where the area says which parts it holds. The others are all zeros.
const PRESENT: usize = 512;

/// Where each part starts.
static OFFSETS: LazyLock<[usize; 8]> = LazyLock::new(|| {
    std::array::from_fn(|part| {
        if part == SSE { 160 } else { __cpuid_count(0xd, part as u32).ebx as usize }
    })
});

/// The bytes of that area, for the parts up to AVX-512's.
pub const XSAVE_BYTES: usize = 2688;

/// A thread's state as its program sees it.
pub struct Machine<'a> {
    registers: &'a mut Registers,
    vectors: &'a [u8; XSAVE_BYTES],
    first_sp: usize,
}

impl<'a> Machine<'a> {
    pub fn new(registers: &'a mut Registers, vectors: &'a [u8; XSAVE_BYTES], sp: usize) -> Self {
        registers.general[Register::RSP.number()] = sp as u64;
        Self { registers, vectors, first_sp: sp }
    }

    /// The value of a general register of any size but `ah`'s kind.
    pub fn general(&self, register: Register) -> u64 {
        self.registers.general[register.full_register().number()]
            & u64::MAX >> (64 - 8 * register.size())
    }

    pub fn flags(&self) -> u64 {
        self.registers.flags
    }

    pub fn sp(&self) -> usize {
        self.general(Register::RSP) as usize
    }

    pub fn set_sp(&mut self, sp: usize) {
        self.registers.general[Register::RSP.number()] = sp as u64;
    }

    /// The checker's own frames lie just below the red zone, so the thread must run before its
    /// stack pointer moves again.
    pub fn has_moved_stack(&self) -> bool {
        self.sp() != self.first_sp
    }

    /// # Safety
    /// The program has no use for the word below its stack pointer.
    pub unsafe fn push(&mut self, word: usize) {
        self.set_sp(self.sp() - size_of::<usize>());
        // SAFETY: the caller promises that it is free.
        unsafe { (self.sp() as *mut usize).write_unaligned(word) };
    }

    /// The bytes of a whole general, vector or mask register.
    pub fn bytes(&self, register: Register) -> [u8; WIDEST] {
        let (mut bytes, number) = ([0; WIDEST], register.number());
        match register {
            _ if register.is_gpr() => {
                bytes[..8].copy_from_slice(&self.general(register).to_le_bytes())
            }
            _ if register.is_k() => self.read(MASKS, number, &mut bytes[..8]),
            _ if number >= 16 => self.read(HIGH_ZMM, number - 16, &mut bytes),
            _ => {
                self.read(SSE, number, &mut bytes[..16]);
                self.read(AVX, number, &mut bytes[16..32]);
                self.read(ZMM_HALVES, number, &mut bytes[32..]);
            }
        }
        bytes
    }

    fn read(&self, part: usize, index: usize, bytes: &mut [u8]) {
        if self.vectors[PRESENT] >> part & 1 != 0 {
            bytes.copy_from_slice(
                &self.vectors[OFFSETS[part] + index * bytes.len()..][..bytes.len()],
            );
        }
    }
}
