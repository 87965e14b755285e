//! Where the copies of a text's functions are.

use crate::shadow::Span;

/// The memory that holds copies. Nothing may lead there once it is dropped.
pub struct Home(pub Span);

impl Drop for Home {
    fn drop(&mut self) {
        // SAFETY: it was mapped for the copies alone, and they are not run again.
        unsafe { libc::munmap(self.0.start as _, self.0.len()) };
    }
}

pub struct FunctionCopy {
    pub original: Span,
    /// The instructions with their checks, as offsets into the code. The detours follow, up to `end`.
    pub body: Span,
    pub end: usize,
}

pub struct Layout {
    pub home: Home,
    /// The start of the original.
    pub text: usize,
    /// For each byte of the text, where in the code its instruction's copy is; zero if nowhere.
    /// They lie in `home`.
    pub offsets: &'static [u32],
    pub code: Span,
    /// In the order of the code.
    pub functions: Vec<FunctionCopy>,
}

impl Layout {
    /// Where the copy of the instruction at `pc` starts, with its check.
    pub fn copy_of(&self, pc: usize) -> Option<usize> {
        let offset = self.offsets.get(pc.wrapping_sub(self.text)).filter(|&&offset| offset != 0)?;
        Some(self.code.start + *offset as usize)
    }

    /// The function whose copy holds `addr`.
    pub fn function_at(&self, addr: usize) -> Option<&FunctionCopy> {
        let offset = addr.checked_sub(self.code.start)?;
        let found = self.functions.get(self.functions.partition_point(|it| it.end <= offset));
        found.filter(|function| function.body.start <= offset)
    }

    /// The addresses of a part of the code.
    pub fn place(&self, offsets: &Span) -> Span {
        self.code.start + offsets.start..self.code.start + offsets.end
    }
}
