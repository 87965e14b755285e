//! Call-frame information for the copies.
//!
//! A copy is described as a frame of its own, whose caller is the original function at the matching
//! instruction. From there the program's own tables apply, with their exception handlers, lines and
//! variables. Nothing is stored for this: it is worked out from the copy when it is needed.

use std::io::{Result, Write};

use gimli::X86_64;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Register};

use super::layout::{FunctionCopy, Layout};
use crate::shadow::{self, Span};

/// How to get from some added code to its caller.
#[derive(Clone)]
pub struct Row {
    pub code: Span,
    /// The instruction that the caller is at.
    pub pc: usize,
    /// How far the stack pointer is below the caller's.
    pub depth: i32,
    /// How far below the caller's stack pointer its `rax` is, if it has been pushed.
    pub rax: Option<i32>,
}

impl Row {
    /// For code that has not moved the stack.
    pub fn before(pc: usize, code: Span) -> Self {
        Self { code, pc, depth: 0, rax: None }
    }
}

fn decode(code: Span) -> impl Iterator<Item = Instruction> {
    // SAFETY: the callers pass parts of a layout's code, and borrow that layout meanwhile.
    let bytes = unsafe { shadow::memory(&code) };
    Decoder::with_ip(64, bytes, code.start as u64, DecoderOptions::NONE).into_iter()
}

/// How far an added instruction moves the stack pointer down, by the time that the next one runs.
fn descent(instruction: &Instruction) -> i32 {
    match instruction.code() {
        Code::Lea_r64_m if instruction.op0_register() == Register::RSP => {
            instruction.memory_displacement32().cast_signed().wrapping_neg()
        }
        Code::Call_rm64 => 0,
        _ => -instruction.stack_pointer_increment(),
    }
}

/// A row for each instruction of `code`, which starts with the stack and registers of a caller at `pc`.
fn rows(code: Span, pc: usize) -> impl Iterator<Item = Row> {
    decode(code).scan(Row::before(pc, 0..0), |next, instruction| {
        let row = Row { code: instruction.ip() as usize..instruction.next_ip() as usize, ..*next };
        next.depth = next.depth.wrapping_add(descent(&instruction));
        match (instruction.code(), instruction.op0_register()) {
            (Code::Push_r64, Register::RAX) => next.rax = Some(next.depth),
            (Code::Pop_r64, Register::RAX) if row.rax == Some(row.depth) => next.rax = None,
            _ => (),
        }
        Some(row)
    })
}

/// Each instruction's copy, with the address of the original. The last is the jump that follows them.
fn pieces(layout: &Layout, function: &FunctionCopy) -> impl Iterator<Item = (Span, usize)> {
    let end = layout.place(&function.body).end;
    let starts = function.original.clone().filter_map(|pc| Some((layout.copy_of(pc)?, pc)));
    let starts = starts.chain([(end - super::patches::LONG, function.original.end)]);
    let ends = starts.clone().skip(1).map(|(start, _)| start).chain([end]);
    starts.zip(ends).map(|((start, pc), end)| (start..end, pc))
}

/// The rows of a function's instructions and checks.
pub fn body(layout: &Layout, function: &FunctionCopy) -> impl Iterator<Item = Row> {
    pieces(layout, function).flat_map(|(code, pc)| rows(code, pc))
}

/// Each path that a failed check takes, and where in the check it resumes.
pub fn detours(layout: &Layout, function: &FunctionCopy) -> impl Iterator<Item = (Span, usize)> {
    let all = layout.place(&(function.body.end..function.end));
    decode(all.clone()).filter(Instruction::is_jmp_near).scan(all.start, |start, jump| {
        let end = jump.next_ip() as usize;
        Some((std::mem::replace(start, end)..end, jump.near_branch_target() as usize))
    })
}

/// The rows of a detour, whose caller is its check.
pub fn detour((code, resumption): (Span, usize)) -> impl Iterator<Item = Row> {
    rows(code, resumption).map(|row| Row { rax: None, ..row })
}

/// The row whose caller is the original function.
pub fn row_at(layout: &Layout, addr: usize) -> Option<Row> {
    let function = layout.function_at(addr)?;
    let holds = |row: &Row| row.code.contains(&addr);
    if let Some((code, pc)) = pieces(layout, function).find(|(code, _)| code.contains(&addr)) {
        return rows(code, pc).find(holds);
    }
    let inner =
        detour(detours(layout, function).find(|(code, _)| code.contains(&addr))?).find(holds)?;
    let check = row_at(layout, inner.pc)?;
    Some(Row { code: inner.code, depth: inner.depth + check.depth, ..check })
}

/// How an unwinder takes the address that a row gives for the caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// As a return address, which follows the instruction that the caller is at.
    Call,
    /// As that of an instruction that was interrupted.
    Signal,
}

/// The size of what [`write_cie`] writes.
pub const CIE_BYTES: usize = 16;
/// The size of an FDE without its instructions.
const FDE_HEADER_BYTES: usize = 24;
const FDE_ALIGNMENT: usize = 8;

/// Writes the common entry of an `.eh_frame` section: version 1, addresses in full, offsets in
/// bytes that count down from the caller's stack pointer.
pub fn write_cie(out: &mut impl Write, link: Link) -> Result<()> {
    const MINUS_ONE: u8 = 0x7f;
    let (ra, nop) = (X86_64::RA.0 as u8, gimli::DW_CFA_nop.0);
    out.write_all(&(CIE_BYTES as u64 - 4).to_le_bytes())?;
    out.write_all(&match link {
        Link::Call => [1, 0, 1, MINUS_ONE, ra, nop, nop, nop],
        Link::Signal => [1, b'z', b'S', 0, 1, MINUS_ONE, ra, 0],
    })
}

/// Writes the entry for `code`, so many bytes after the start of its CIE.
pub fn write_fde(out: &mut impl Write, after: usize, code: &Span, rules: &[u8]) -> Result<()> {
    // An entry with a CIE for signals starts with the size of its extra data. Zero is also a `nop`.
    let size = (FDE_HEADER_BYTES + 1 + rules.len()).next_multiple_of(FDE_ALIGNMENT);
    out.write_all(&(size as u32 - 4).to_le_bytes())?;
    out.write_all(&(after as u32 + 4).to_le_bytes())?;
    out.write_all(&code.start.to_le_bytes())?;
    out.write_all(&code.len().to_le_bytes())?;
    out.write_all(&[0])?;
    out.write_all(rules)?;
    out.write_all(&[0; FDE_ALIGNMENT][..size - FDE_HEADER_BYTES - 1 - rules.len()])
}

/// Writes the instructions that describe a row and move past it.
pub fn write_rules(out: &mut impl Write, row: &Row, link: Link) -> Result<()> {
    let [rax, rsp, ra] = [X86_64::RAX, X86_64::RSP, X86_64::RA].map(|register| register.0 as u8);
    // A LEB128 number, which two bytes always hold.
    let number = |value: i32| [value as u8 | 0x80, (value >> 7) as u8 & 0x7f];
    let [low, high] = number(row.depth);
    out.write_all(&[gimli::DW_CFA_def_cfa.0, rsp, low, high])?;
    match row.rax.map(number) {
        Some([low, high]) => out.write_all(&[gimli::DW_CFA_offset.0 | rax, low, high])?,
        None => out.write_all(&[gimli::DW_CFA_same_value.0, rax])?,
    }
    out.write_all(&[gimli::DW_CFA_val_expression.0, ra, 9, gimli::DW_OP_const8u.0])?;
    out.write_all(&(row.pc + usize::from(link == Link::Call)).to_le_bytes())?;
    out.write_all(&[gimli::DW_CFA_advance_loc.0 | row.code.len() as u8])
}
