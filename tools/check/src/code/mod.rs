//! Makes loaded code check each access of memory.
//!
//! Each function gets a copy in which a look at the shadow precedes every access. The original
//! keeps its calls, so return addresses, unwinding and backtraces are as they were. Wherever control
//! can arrive in it (its start, the end of a call, a landing pad) it is patched to jump to the copy.

mod assembler;
pub mod copies;
mod debugger;
mod discover;
mod emit;
mod flow;
mod frames;
mod functions;
mod layout;
pub mod operand;
mod patches;
mod plan;
mod route;
mod text;
pub mod trap;
mod unwinder;

use iced_x86::{FlowControl, Instruction};

pub use self::copies::close;
pub use self::debugger::lighter_check_finding;
use self::emit::Emitter;
use self::functions::Function;
use self::layout::{Home, Layout};
use self::patches::Patches;
use self::plan::{Arrivals, Plan, Refusal};
use self::text::Text;
use crate::access::Side;
use crate::ledger;
use crate::object::{self, Object};
use crate::shadow::{self, PAGE, Span};

/// The farthest that a copy may lie from the start of its original.
const REACH: usize = 3 << 29;

/// Rewrites an object, and has the summary name what is left out. Returns the addresses to [`close`].
///
/// # Safety
/// It is loaded, and no other thread is running its code.
pub unsafe fn rewrite(object: &Object, side: Side) -> Result<Span, String> {
    let extent = object.placed.extent();
    if copies::reopen(&object.placed) {
        return Ok(extent);
    }
    unwinder::install();
    // SAFETY: the caller's promise.
    let done = unsafe { rewrite_segments(object, side) };
    done.inspect_err(|why| not_watched(&object.placed.file_name(), why)).map(|()| extent)
}

/// # Safety
/// As for [`rewrite`].
unsafe fn rewrite_segments(object: &Object, side: Side) -> Result<(), String> {
    let texts = Text::all(object).map_err(|error| error.to_string())?;
    let functions: Option<Vec<_>> = texts.iter().map(|text| functions::all(object, text)).collect();
    let functions = functions.ok_or("its unwinding tables are damaged")?;
    let stops = debugger::is_expected().then(|| debugger::stops(object));
    let arrivals = Arrivals::new(texts.iter().zip(&functions), stops);
    for (text, functions) in texts.into_iter().zip(&functions) {
        let constants = object::constants(object);
        let mut emitter = Emitter::new(side, &text, &constants);
        let mut patches = Patches::new(&text.span);
        copy_all(object, functions, |function| {
            let code: Vec<_> = text.decode(&function.code).collect();
            let plan = Plan::new(function, &code, &arrivals, &mut patches)?;
            emitter.function(function, &code, &plan, &patches);
            plan.finish(&code, &mut patches)
        });
        let layout = install(object, emitter)?;
        // SAFETY: the caller's promise.
        unsafe { patches.apply(&text, &layout) }?;
        copies::add(text, side, layout, patches);
    }
    Ok(())
}

/// Names the functions that `copy` refuses.
fn copy_all(
    object: &Object,
    functions: &[Function],
    mut copy: impl FnMut(&Function) -> Result<(), Refusal>,
) {
    let refused: Vec<_> = functions.iter().filter_map(|it| Some((it, copy(it).err()?))).collect();
    for (function, why) in refused {
        // One with no room for its patch may find some in the next, now that that is copied.
        if let Err(why) = if why == Refusal::NoRoom { copy(function) } else { Err(why) } {
            not_watched(&name(object, function), why.text());
        }
    }
}

fn install(object: &Object, emitter: Emitter<'_>) -> Result<Layout, String> {
    let home =
        room_near(&object.placed.extent(), emitter.size()).ok_or("there is no room near it")?;
    // SAFETY: `home` is new and of the size asked for. Once filled, it is only read and run.
    unsafe {
        let layout = emitter.install(Home(home)).ok_or("its data lies too far from its code")?;
        protect(&layout.home.0, libc::PROT_READ | libc::PROT_EXEC).map(|()| layout)
    }
}

fn not_watched(what: &str, why: &str) {
    ledger::with(|ledger| ledger.reports.not_watched(what, why));
}

fn name(object: &Object, function: &Function) -> String {
    let place = object.symbol(function.code.start);
    place.strip_suffix("+0x0").unwrap_or(&place).into()
}

/// Where a direct jump leads.
fn jump_target(instruction: &Instruction) -> Option<usize> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    );
    jumps.then(|| instruction.near_branch_target() as usize)
}

/// Where a direct jump or call leads.
fn target(instruction: &Instruction) -> Option<usize> {
    let called = instruction.is_call_near().then(|| instruction.near_branch_target() as usize);
    called.or_else(|| jump_target(instruction))
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

fn sets_frame_pointer(instruction: &Instruction) -> bool {
    use iced_x86::{Mnemonic, Register};
    instruction.mnemonic() == Mnemonic::Mov
        && (instruction.op0_register(), instruction.op1_register())
            == (Register::RBP, Register::RSP)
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
