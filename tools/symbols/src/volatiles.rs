//! Where a compilation unit's `volatile` variables lie.

use std::sync::Arc;

use gimli::{DwAt, Operation, Register, UnitOffset, X86_64};

use crate::Reader;
use crate::types::{Entry, Type, Unit, declared_line, reference};

/// A running function. Addresses of code are the file's own.
pub(crate) struct Activation {
    pub pc: u64,
    /// The least of its line and those of the calls that it is inlined in.
    pub line: u32,
    pub sp: usize,
    pub bp: usize,
    /// What the loader has added to the file's addresses.
    pub bias: usize,
}

enum Place {
    Static(u64),
    /// Variables of other scopes, or that end before its `line`, may share its slot.
    Local {
        base: Register,
        offset: i64,
        scope: Vec<gimli::Range>,
        line: u32,
    },
}

pub(crate) struct Volatile {
    place: Place,
    size: usize,
}

fn first_operation(unit: &Unit, entry: &Entry, attribute: DwAt) -> Option<Operation<Reader>> {
    let expression = entry.attr_value(attribute)?.exprloc_value()?;
    expression.operations(unit.unit.encoding()).next().ok()?
}

impl Place {
    /// `scopes` are the entries around the variable, outermost first.
    fn read(unit: &Unit, variable: &Entry, scopes: &[UnitOffset], line: u32) -> Option<Self> {
        let outwards = || scopes.iter().rev().filter_map(|&scope| unit.unit.entry(scope).ok());
        let frame_base = |scope| match first_operation(unit, &scope, gimli::DW_AT_frame_base)? {
            Operation::Register { register } => Some(register),
            _ => None,
        };
        let (base, offset) = match first_operation(unit, variable, gimli::DW_AT_location)? {
            Operation::Address { address } => return Some(Self::Static(address)),
            Operation::AddressIndex { index } => {
                return unit.get().address(index).ok().map(Self::Static);
            }
            Operation::FrameOffset { offset } => (outwards().find_map(frame_base)?, offset),
            Operation::RegisterOffset { register, offset, .. } => (register, offset),
            _ => return None,
        };
        let mut ranges = unit.get().die_ranges(&outwards().next()?).ok()?;
        let scope = std::iter::from_fn(|| ranges.next().ok()?).collect();
        Some(Self::Local { base, offset, scope, line })
    }

    fn address(&self, at: &Activation) -> Option<usize> {
        let (base, offset) = match *self {
            Self::Static(address) => (at.bias, address as isize),
            Self::Local { ref scope, line, .. }
                if at.line < line
                    || !scope.iter().any(|code| (code.begin..code.end).contains(&at.pc)) =>
            {
                return None;
            }
            Self::Local { base: X86_64::RSP, offset, .. } => (at.sp, offset as isize),
            Self::Local { base: X86_64::RBP, offset, .. } => (at.bp, offset as isize),
            Self::Local { .. } => return None,
        };
        Some(base.wrapping_add_signed(offset))
    }
}

impl Volatile {
    /// `None` unless the variable is volatile, and has one place for all its life.
    pub fn read(unit: &Arc<Unit>, variable: &Entry, scopes: &[UnitOffset]) -> Option<Self> {
        // Each inlined copy of a variable has its own place, and the original's type.
        let original = reference(variable, gimli::DW_AT_abstract_origin);
        let original = original.and_then(|offset| unit.unit.entry(offset).ok());
        let declared = original.as_ref().unwrap_or(variable);
        let of = Type::of(unit, declared).filter(Type::is_volatile)?;
        let line = declared_line(declared);
        Some(Self { place: Place::read(unit, variable, scopes, line)?, size: of.size()? })
    }

    pub fn holds(&self, addr: usize, at: &Activation) -> bool {
        self.place.address(at).is_some_and(|start| addr.wrapping_sub(start) < self.size)
    }
}
