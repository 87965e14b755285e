//! What a load is for, going by the instructions around it. Only `lighter check` needs to know.

use lighter_device_api::accesses::Purpose;

use super::names::{Instruction, Name, Operand};
use super::usage::{Usage, instructions, registers_in, split};
use crate::ptx::Type;

/// How many instructions are searched on either side of a load.
const REACH: usize = 64;
/// A large structure is copied byte by byte, in a loop of at most so many instructions.
const COPY_LOOP: usize = 8;
/// Its size is not known then, so this many bytes on either side are taken to belong to it.
const LARGE_STRUCTURE: u16 = 4096;

/// Whether the instructions on either side of it need not run together.
fn is_branch(instruction: &Instruction<'_>) -> bool {
    matches!(instruction.mnemonic(), "bra" | "brx" | "ret" | "exit")
}

fn is_address(operand: &Operand) -> bool {
    matches!(operand, Operand::Address(..))
}

/// The first register of a value that one load gives to one store of the same type, and to nothing else.
fn passes_through(usage: &Usage<'_>, value: &Operand) -> Option<u16> {
    let (first, last) = usage.only_mentions(value)?;
    let (load, store) =
        (usage.instructions_from(first).next()?, usage.instructions_from(last).next()?);
    let bits = |at: &Instruction<'_>| Type::named(at.opcode.rsplit('.').next()?).map(Type::size);
    let is_pair = (load.mnemonic(), store.mnemonic()) == ("ld", "st")
        && (load.operands.first(), store.operands.get(1)) == (Some(value), Some(value))
        && bits(load) == bits(store);
    registers_in(value).next().filter(|_| is_pair)?.try_into().ok()
}

/// The purpose of the store at `position`.
pub fn of_store(usage: &Usage<'_>, position: usize) -> Purpose {
    let value = usage.instructions_from(position).next().and_then(|store| store.operands.get(1));
    value.and_then(|value| passes_through(usage, value)).map_or(Purpose::Write, Purpose::Paste)
}

pub struct Load<'a> {
    usage: &'a Usage<'a>,
    position: usize,
    loaded: &'a Operand,
    address: &'a Operand,
    size: usize,
}

impl<'a> Load<'a> {
    /// The purpose of the load at `position`, which takes `size` bytes.
    pub fn purpose(usage: &'a Usage<'a>, position: usize, size: usize) -> Purpose {
        let Some(load) = usage.instructions_from(position).next() else { return Purpose::Value };
        match &load.operands[..] {
            [loaded, address @ Operand::Address(Some(name), _), ..]
                if matches!(usage.pointee(*name, 0).0, Name::Register(_) | Name::Symbol(_)) =>
            {
                Self { usage, position, loaded, address, size }.classify()
            }
            _ => Purpose::Value,
        }
    }

    fn classify(&self) -> Purpose {
        let elements = self.loaded.elements();
        let is_whole = elements.iter().all(|element| self.usage.is_read(element));
        if !self.usage.is_read(self.loaded) {
            Purpose::Part
        } else if elements.len() == 1 && self.is_merged() {
            Purpose::Merge
        } else if is_whole && !self.usage.is_computed_on(self.loaded) {
            self.copy()
        } else if elements.len() == 1 {
            Purpose::Value
        } else {
            let used = self.mask(|element| self.is_certainly_used(element));
            let read = self.mask(|element| self.usage.is_read(element));
            Purpose::Vector { count: elements.len() as u8, used, read }
        }
    }

    fn mask(&self, is_in: impl Fn(&Operand) -> bool) -> u8 {
        let elements = self.loaded.elements().iter().rev();
        elements.fold(0, |mask, element| mask << 1 | u8::from(is_in(element)))
    }

    /// The instructions that are certain to run after the load.
    fn following(&self) -> impl Iterator<Item = &'a Instruction<'a>> + use<'a> {
        self.usage.instructions_from(self.position + 1).take(REACH).take_while(|at| !is_branch(at))
    }

    fn preceding(&self) -> impl Iterator<Item = &'a Instruction<'a>> + use<'a> {
        let earlier = instructions(&self.usage.body.entries[..self.position]).rev();
        earlier.take(REACH).take_while(|at| !is_branch(at))
    }

    /// An element that is only passed on, or is read after a branch, may never count.
    fn is_certainly_used(&self, element: &Operand) -> bool {
        let is_element = |register| registers_in(element).any(|own| own == register);
        self.following().filter(|at| at.guard.is_none()).any(|at| {
            let passes_on = matches!(at.mnemonic(), "st" | "mov" | "selp");
            let used = split(at).1.iter().filter(|operand| !passes_on || is_address(operand));
            used.flat_map(registers_in).any(is_element)
        })
    }

    /// Whether the value goes back to its address, with only some bits set or cleared on the way.
    fn is_merged(&self) -> bool {
        let Some(first) = self.usage.first_read(self.loaded) else { return false };
        // Only the first reader's result is followed: `if (x & 1) x &= 2` does read `x`.
        let mut carriers: Vec<_> = registers_in(self.loaded).collect();
        for (step, at) in self.usage.instructions_from(first).take(REACH).enumerate() {
            let (written, read) = split(at);
            let values = read.iter().filter(|operand| !is_address(operand));
            let carries = values.flat_map(registers_in).any(|from| carriers.contains(&from));
            if step == 0 {
                carriers.clear();
            }
            match at.mnemonic() {
                "st" if carries && read.first() == Some(self.address) => return true,
                "and" | "or" | "bfi" | "mov" | "selp" if carries => {
                    carriers.extend(written.iter().flat_map(registers_in));
                }
                _ if carriers.is_empty() => break,
                _ => {}
            }
        }
        false
    }

    /// The loads nearby that have the same base are taken for other pieces of one structure.
    fn copy(&self) -> Purpose {
        let through = passes_through(self.usage, self.loaded);
        if self.is_in_copy_loop() {
            return Purpose::Copy { before: LARGE_STRUCTURE, after: LARGE_STRUCTURE, through };
        }
        let pieces = self.preceding().chain(self.following()).filter_map(|at| self.distance_to(at));
        let (first, last) = pieces.fold((0, 0), |(first, last), at| (at.min(first), at.max(last)));
        Purpose::Copy { before: first.unsigned_abs(), after: last.unsigned_abs(), through }
    }

    fn is_in_copy_loop(&self) -> bool {
        let mut rest = self.usage.instructions_from(self.position).take(COPY_LOOP);
        self.size == 1 && rest.find(|at| is_branch(at)).is_some_and(|at| at.guard.is_some())
    }

    /// How far another load's bytes are from this one's, if it has the same base.
    fn distance_to(&self, other: &Instruction<'_>) -> Option<i16> {
        match (self.address, other.operands.get(1)?) {
            (Operand::Address(base, from), Operand::Address(same, to))
                if base == same && other.mnemonic() == "ld" =>
            {
                to.wrapping_sub(*from).cast_signed().try_into().ok()
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Load, Purpose, Usage};
    use crate::lower::names;
    use crate::ptx::{Item, Parser, Position};

    /// That of the load with which some code begins.
    fn purpose(code: &str) -> Purpose {
        let text = format!(".func f() {{ .reg .b64 p, a, b, c; .reg .pred q; {code} }}");
        let Ok(Some(Item::Function(function))) = Parser::at(&text, Position::START).item() else {
            panic!("{code} does not parse");
        };
        let body = names::resolve(function, 1, &|_| None).unwrap().body;
        Load::purpose(&Usage::of(&body, false), 0, 8)
    }

    #[test]
    fn a_pointer_that_is_followed_is_no_bit_field() {
        assert_eq!(purpose("ld.b64 a, [p]; or.b64 b, a, 1; st.b64 [p], b;"), Purpose::Merge);
        assert_eq!(purpose("ld.b64 p, [p]; st.b64 [p], 0;"), Purpose::Value);
    }

    #[test]
    fn an_element_is_used_as_an_address_but_not_under_a_guard() {
        let code = "ld.v2.b64 {a, b}, [p]; st.b64 [a], b; @q add.s64 c, b, 1;";
        assert_eq!(purpose(code), Purpose::Vector { count: 2, used: 0b01, read: 0b11 });
    }
}
