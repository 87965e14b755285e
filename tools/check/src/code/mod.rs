//! Makes loaded code check each access of memory.
//!
//! Each function gets a copy in which a look at the shadow precedes every access. The original
//! keeps its calls, so return addresses, unwinding and backtraces are as they were. Wherever control
//! can arrive in it (its start, the end of a call, a landing pad) it is patched to jump to the copy.

mod assembler;
pub mod copies;
mod emit;
mod flow;
pub mod operand;
mod plan;
pub mod trap;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use self::emit::Emitter;
use self::plan::Plan;
use crate::access::Side;
use crate::object::{self, Function, Object};
use crate::shadow::{self, PAGE, Span};

/// The farthest that a copy may lie from the start of its original.
const REACH: usize = 3 << 29;

/// Rewrites an object. Returns where the copies are.
///
/// # Safety
/// It is loaded, and no other thread is running its code.
pub unsafe fn rewrite(object: &Object, side: Side) -> Result<Span, String> {
    let (text, functions) = object::functions(object).ok_or("it has no unwinding tables")?;
    // SAFETY: the text section is loaded.
    let original = unsafe { shadow::memory(&text) }.into();
    let mut entries: Vec<_> = functions.iter().flat_map(outward_jumps).collect();
    entries.sort_unstable();
    let constants = object::constants(object);
    let mut emitter = Emitter::new(side, text.clone(), &constants);
    let mut plans = Vec::new();
    for function in &functions {
        let code: Vec<_> = decode(function).collect();
        if let Some(plan) = Plan::new(function, &code, &entries) {
            emitter.function(&code, &plan);
            plans.push(plan);
        }
    }
    let home =
        room_near(&object.placed.extent(), emitter.size()).ok_or("there is no room near it")?;
    // SAFETY: `home` is new and of the size asked for. The text stays executable, is writable while
    // it is patched, and by the caller's promise is not running.
    unsafe {
        let copy_of = emitter.install(&home).ok_or("its data lies too far from its code")?;
        protect(&home, libc::PROT_READ | libc::PROT_EXEC)?;
        protect(&text, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC)?;
        plans.iter().for_each(|plan| plan.apply(&copy_of));
        protect(&text, libc::PROT_READ | libc::PROT_EXEC)?;
        copies::add(text, side, original, Box::new(copy_of));
    }
    Ok(home)
}

fn decode(Function { code, .. }: &Function) -> impl Iterator<Item = Instruction> {
    // SAFETY: a function lies in the text section, which is loaded.
    Decoder::with_ip(64, unsafe { shadow::memory(code) }, code.start as u64, DecoderOptions::NONE)
        .into_iter()
}

/// Where a direct jump leads.
fn jump_target(instruction: &Instruction) -> Option<usize> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    );
    jumps.then(|| instruction.near_branch_target() as usize)
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

/// The places in other functions that this one jumps to: their starts, or their cold parts.
fn outward_jumps(function: &Function) -> impl Iterator<Item = usize> {
    decode(function).filter_map(|at| jump_target(&at)).filter(|to| !function.code.contains(to))
}

/// New memory within a 32-bit distance of an object.
pub fn room_near(object: &Span, size: usize) -> Option<Span> {
    let size = size.next_multiple_of(PAGE);
    let steps = || (PAGE..REACH).step_by(4 << 20);
    let below = steps().filter_map(|gap| object.start.checked_sub(gap + size));
    let above = steps().rev().map(|gap| object.start + gap);
    let free = |addr: usize| shadow::map(addr & !(PAGE - 1), size, true);
    below.chain(above).find_map(free).map(|start| start..start + size)
}

/// Sets the protection of the pages that hold `span`.
///
/// # Safety
/// It takes away no right that the program uses.
pub unsafe fn protect(span: &Span, protection: i32) -> Result<(), String> {
    let start = shadow::page_of(span.start).start;
    // SAFETY: the caller promises that the program needs no other right.
    match unsafe { libc::mprotect(start as _, span.end - start, protection) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error().to_string()),
    }
}
