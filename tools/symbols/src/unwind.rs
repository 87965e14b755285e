//! From a function's registers to its caller's, by the unwinding tables that are loaded with it.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use lighter_os::dynamic_loader;

use crate::Span;

/// The registers from which a function's caller is found.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// An address within the current instruction.
    pub pc: usize,
    /// `rsp`
    pub sp: usize,
    /// `rbp`
    pub bp: usize,
}

impl Registers {
    /// Those of the function that this is inlined in. They hold until that returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, bp);
        // SAFETY: it only copies registers, to ones that are named so that none is `rbp`.
        unsafe {
            std::arch::asm!("lea rax, [rip - 1]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") bp, options(nomem, preserves_flags));
        }
        Self { pc, sp, bp }
    }
}

/// How the frame of one instruction is undone. Finding it is slow, and applying it is not.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The frame ends so far above `rbp`, or else `rsp`.
    is_from_bp: bool,
    top: isize,
    /// Where the caller's `rbp` is kept, from the frame's end.
    saved_bp: Option<isize>,
}

/// The index of the tables of the object that holds `pc`, and the segments of that object.
fn tables(pc: usize) -> Option<(Span, Vec<Span>)> {
    dynamic_loader::find_map(|object| {
        let segments = || object.segments(libc::PT_LOAD).map(|(span, _)| span);
        segments().find(|span| span.contains(&pc))?;
        Some((object.segments(libc::PT_GNU_EH_FRAME).next()?.0, segments().collect()))
    })
}

impl Rule {
    /// `None` for code without tables, and for a thread's first function.
    ///
    /// # Safety
    /// The object that holds `pc`, if any, stays loaded during the call.
    pub unsafe fn at(pc: usize) -> Option<Self> {
        let (index, segments) = tables(pc)?;
        let from = |start: usize| {
            let end = segments.iter().find(|span| span.contains(&start))?.end;
            // SAFETY: the bytes lie in a segment of the object, which stays loaded.
            Some(unsafe { std::slice::from_raw_parts(start as *const u8, end - start) })
        };
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start as u64);
        let index = EhFrameHdr::new(from(index.start)?, LittleEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (frames, bases) =
            (EhFrame::new(from(start as usize)?, LittleEndian), bases.set_eh_frame(start));
        let (table, mut context) = (index.table()?, UnwindContext::new());
        let parse = EhFrame::cie_from_offset;
        let row =
            table.unwind_info_for_address(&frames, &bases, &mut context, pc as u64, parse).ok()?;
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let saved = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => Some(offset as isize),
            _ => None,
        };
        let is_usual =
            saved(X86_64::RA) == Some(-8) && [X86_64::RSP, X86_64::RBP].contains(&register);
        let is_from_bp = register == X86_64::RBP;
        is_usual.then(|| Self { is_from_bp, top: offset as isize, saved_bp: saved(X86_64::RBP) })
    }

    /// The caller's registers, at its call. `word` reads the stack.
    pub fn apply(self, now: Registers, word: impl Fn(usize) -> Option<usize>) -> Option<Registers> {
        let from = if self.is_from_bp { now.bp } else { now.sp };
        let sp = from.checked_add_signed(self.top).filter(|&top| top > now.sp)?;
        let bp = self.saved_bp.map_or(Some(now.bp), |at| word(sp.wrapping_add_signed(at)))?;
        Some(Registers { pc: word(sp.checked_sub(8)?)?.checked_sub(1)?, sp, bp })
    }
}
