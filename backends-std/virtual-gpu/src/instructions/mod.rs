//! What each instruction means, by NVIDIA's PTX manual. Any other is refused by its name, and so is
//! one with a modifier that its entry does not take.

mod atomic;
mod bits;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod lanewise;
mod memory;
mod moves;
mod printf;
mod rounding;
mod services;
mod warp;

pub use self::atomic::freeze;
pub use self::control::start_stack_pointer;
pub use self::printf::flush_output;
use crate::lower::{Lowering, Refusal, Result};

/// Adds the operations of the instruction at hand.
pub fn lower(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let is_float = at.peek_type().is_ok_and(|ty| ty.is_float());
    match mnemonic {
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rcp" | "sqrt" if is_float => {
            float::arithmetic(mnemonic, at)
        }
        "abs" | "neg" | "min" | "max" | "copysign" if is_float => float::exact(mnemonic, at),
        "rsqrt" | "sin" | "cos" | "ex2" | "lg2" | "tanh" => float::approximate(mnemonic, at),
        "add" | "addc" | "sub" | "subc" => integer::sum(mnemonic, at),
        "mul" | "mad" | "madc" | "mul24" | "mad24" => integer::product(mnemonic, at),
        "div" | "rem" => integer::quotient(mnemonic, at),
        "abs" | "neg" | "min" | "max" | "sad" => integer::other(mnemonic, at),
        "and" | "or" | "xor" | "not" => bits::logic(mnemonic, at),
        "shl" | "shr" => bits::shift(mnemonic, at),
        "shf" => bits::funnel_shift(at),
        "popc" | "clz" | "brev" | "bfind" | "cnot" => bits::scan(mnemonic, at),
        "bfe" | "bfi" | "szext" | "bmsk" => bits::field(mnemonic, at),
        "prmt" => bits::permute(at),
        "setp" => compare::setp(at),
        "testp" => compare::testp(at),
        "selp" => compare::selp(at),
        "cvt" => convert::cvt(at),
        "mov" => moves::mov(at),
        "cvta" => moves::cvta(at),
        "isspacep" => moves::isspacep(at),
        "ld" | "ldu" => memory::load(at),
        "st" => memory::store(at),
        "prefetch" | "prefetchu" => memory::prefetch(at),
        "fence" | "membar" => memory::fence(at),
        "atom" | "red" => atomic::atomic(mnemonic, at),
        "bra" => control::branch(at),
        "brx" => control::switch(at),
        "call" => control::call(at),
        "ret" | "exit" | "trap" | "brkpt" => control::leave(mnemonic, at),
        "nanosleep" => control::nanosleep(at),
        "alloca" | "stacksave" | "stackrestore" => control::stack(mnemonic, at),
        "bar" if at.has("warp") => warp::synchronise(at),
        "bar" | "barrier" => control::barrier(at),
        "activemask" => warp::activemask(at),
        "shfl" => warp::shuffle(at),
        "vote" => warp::vote(at),
        "match" => warp::find_equal(at),
        "redux" => warp::reduce(at),
        "service" => services::service(at),
        _ => Err(Refusal::Unsupported),
    }
}

/// Refuses an instruction of which this does not hold.
fn require(holds: bool) -> Result {
    holds.then_some(()).ok_or(Refusal::Unsupported)
}
