//! The calls that led to an access, by the unwinding tables.

use gimli::{CfaRule, EhFrame, RegisterRule, UnwindContext, UnwindSection, X86_64};

use super::Reports;
use crate::access::{Access, Frame};
use crate::{object, shadow};

const DEEPEST: usize = 32;

impl Reports {
    /// An address within each call, innermost first, as far as they are in checked code.
    pub(super) fn callers(&self, access: &Access) -> impl Iterator<Item = usize> {
        let first = access.frame.map(|frame| (access.pc, frame));
        let frames = std::iter::successors(first, |&(pc, frame)| self.outer(pc, frame));
        frames.skip(1).take(DEEPEST).map(|(pc, _)| pc)
    }

    fn outer(&self, pc: usize, Frame { sp, bp }: Frame) -> Option<(usize, Frame)> {
        let (tables, bases) = object::unwinding_tables(self.object_at(pc)?)?;
        let mut context = UnwindContext::new();
        let found = tables.unwind_info_for_address(
            &bases,
            &mut context,
            pc as u64,
            EhFrame::cie_from_offset,
        );
        let row = found.ok()?;
        let top = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (sp, offset),
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (bp, offset),
            _ => return None,
        };
        let top = top.0.checked_add_signed(top.1 as isize).filter(|&top| top > sp)?;
        let saved = |offset: i64| shadow::word(top.wrapping_add_signed(offset as isize));
        let bp = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => saved(offset)?,
            _ => bp,
        };
        Some((saved(-8)?.wrapping_sub(1), Frame { sp: top, bp }))
    }
}
