//! The sizes of variables and of their elements, by the debug data.

use gimli::{AttributeValue, UnitOffset};

use super::source::{Slice, dwarf};
use super::{NameId, Reports, Step, Variable};

type Unit<'a> = gimli::UnitRef<'a, Slice<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// Damaged data could lead from type to type in circles.
const DEEPEST: usize = 64;

impl Reports {
    /// The size of an element of an array, or of what a pointer leads to.
    pub(super) fn element_size(&self, variable: &Variable) -> Option<usize> {
        let path = variable.expression.split(['[', '(']).next()?;
        let name = path.rsplit(['.', '>', '%']).next()?;
        self.objects.iter().find_map(|object| {
            let dwarf = dwarf(object)?;
            let mut headers = dwarf.units();
            std::iter::from_fn(|| headers.next().ok()?).find_map(|header| {
                let unit = dwarf.unit(header).ok()?;
                let unit = unit.unit_ref(&dwarf);
                element_size(unit, *declared_types(unit, name, variable.line).first()?)
            })
        })
    }

    /// The declared size of the C array that `step` maps a section of, as in `a[1:n]`.
    pub fn array_size(&mut self, name: NameId, step: Step) -> Option<usize> {
        if let Some(&known) = self.array_sizes.get(&name) {
            return known;
        }
        let size = self
            .variable_of(name)
            .and_then(|variable| self.declared_size(variable, self.caller(step)));
        *self.array_sizes.entry(name).or_insert(size)
    }

    fn declared_size(&self, variable: &Variable, pc: usize) -> Option<usize> {
        let (name, _) = variable
            .expression
            .split_once('[')
            .filter(|(_, rest)| !rest.contains(['[', '.', '>']))?;
        let object = self.object_at(pc)?;
        let context = addr2line::Context::from_dwarf(dwarf(object)?).ok()?;
        let unit =
            context.find_dwarf_and_unit((pc - object.placed.bias) as u64).skip_all_loads()?;
        // A template has a variable for each instance.
        let sizes = declared_types(unit, name, variable.line)
            .into_iter()
            .map(|offset| array_size(unit, offset));
        sizes.collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}

fn type_of(entry: &Entry<'_>) -> Option<UnitOffset> {
    let AttributeValue::UnitRef(offset) = entry.attr_value(gimli::DW_AT_type)? else { return None };
    Some(offset)
}

fn number(entry: &Entry<'_>, attribute: gimli::DwAt) -> Option<usize> {
    Some(entry.attr_value(attribute)?.udata_value()? as usize)
}

/// A `line` of zero stands for a global.
fn declared_types(unit: Unit<'_>, name: &str, line: u32) -> Vec<UnitOffset> {
    let (mut entries, mut types) = (unit.entries(), Vec::new());
    while let Ok(Some(entry)) = entries.next_dfs() {
        let is_there = number(entry, gimli::DW_AT_decl_line) == Some(line as usize)
            || line == 0 && entry.has_attr(gimli::DW_AT_external);
        let named = || unit.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok();
        if is_there && named().is_some_and(|own| own.slice() == name.as_bytes()) {
            types.extend(type_of(entry));
        }
    }
    types
}

/// A type, the type that it is made from, and so on.
fn layers<'a>(unit: Unit<'a>, offset: UnitOffset) -> impl Iterator<Item = Entry<'a>> {
    std::iter::successors(unit.entry(offset).ok(), move |entry| unit.entry(type_of(entry)?).ok())
        .take(DEEPEST)
}

fn is_pointer(entry: &Entry<'_>) -> bool {
    entry.tag() == gimli::DW_TAG_pointer_type
}

fn is_array(entry: &Entry<'_>) -> bool {
    entry.tag() == gimli::DW_TAG_array_type
}

fn own_size(entry: &Entry<'_>) -> Option<usize> {
    if is_pointer(entry) { Some(size_of::<usize>()) } else { number(entry, gimli::DW_AT_byte_size) }
}

/// `None` for what is neither an array nor a pointer.
fn element_size(unit: Unit<'_>, offset: UnitOffset) -> Option<usize> {
    let mut layers = layers(unit, offset);
    layers.find(|entry| is_pointer(entry) || is_array(entry))?;
    layers.find_map(|entry| own_size(&entry)).filter(|&size| size > 0)
}

/// `None` for anything but an array of a fixed size.
fn array_size(unit: Unit<'_>, offset: UnitOffset) -> Option<usize> {
    let mut count = None;
    for entry in layers(unit, offset) {
        if is_array(&entry) {
            let mut tree = unit.entries_tree(Some(entry.offset())).ok()?;
            let mut dimensions = tree.root().ok()?.children();
            while let Some(dimension) = dimensions.next().ok()? {
                count = Some(
                    number(dimension.entry(), gimli::DW_AT_count)?
                        .checked_mul(count.unwrap_or(1))?,
                );
            }
        } else if let Some(size) = own_size(&entry) {
            return size.checked_mul(count?).filter(|size| size >> 40 == 0);
        }
    }
    None
}
