//! The sizes of variables and of their elements, by the debug data.

use std::cell::RefCell;
use std::hash::BuildHasher;

use gimli::{AttributeValue, UnitOffset, UnitSectionOffset};
use lighter_symbols::Reader;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{NameId, Reports, Step, Variable};
use crate::object::Object;
use crate::shadow::Span;

type Unit<'a> = gimli::UnitRef<'a, Reader>;
type Entry = gimli::DebuggingInformationEntry<Reader>;

/// Damaged data could lead from type to type in circles.
const DEEPEST: usize = 64;

/// Those of an array or a pointer.
#[derive(Clone, Copy)]
struct Sizes {
    element: Option<usize>,
    /// Whether the elements are of a built-in type.
    has_numbers: bool,
    /// `None` for anything but an array of a fixed size.
    array: Option<usize>,
}

/// The variables of one compilation unit, by [`key`].
type Index = FxHashMap<u64, Sizes>;

/// The units that have been read, by the start of their object and their place in it.
#[derive(Default)]
pub struct Declarations(RefCell<FxHashMap<(usize, UnitSectionOffset), Index>>);

/// A `line` of zero stands for a global.
fn key(name: &[u8], line: usize) -> u64 {
    FxBuildHasher.hash_one((name, line))
}

impl Declarations {
    pub fn forget(&mut self, extent: &Span) {
        self.0.get_mut().retain(|(start, _), _| !extent.contains(start));
    }

    fn find(
        &self,
        object: &Object,
        unit: UnitSectionOffset,
        key: u64,
        read: impl FnOnce() -> Index,
    ) -> Option<Sizes> {
        let mut units = self.0.borrow_mut();
        units.entry((object.placed.extent().start, unit)).or_insert_with(read).get(&key).copied()
    }

    fn anywhere(&self, object: &Object, key: u64) -> Option<Sizes> {
        let dwarf = object.dwarf()?;
        let mut headers = dwarf.units();
        std::iter::from_fn(|| headers.next().ok()?).find_map(|header| {
            self.find(object, header.offset(), key, || {
                dwarf.unit(header).map(|unit| index(unit.unit_ref(dwarf))).unwrap_or_default()
            })
        })
    }
}

impl Reports {
    /// The size of an element of an array, or of what a pointer leads to.
    pub(super) fn element_size(&self, variable: &Variable, step: Step) -> Option<usize> {
        self.sizes(variable, step)?.element
    }

    /// The same, if the elements are numbers.
    pub fn number_size(&self, name: NameId, step: Step) -> Option<usize> {
        self.sizes(self.variable_of(name)?, step).filter(|sizes| sizes.has_numbers)?.element
    }

    fn sizes(&self, variable: &Variable, step: Step) -> Option<Sizes> {
        let path = variable.expression.split(['[', '(']).next()?;
        let key = key(path.rsplit(['.', '>', '%']).next()?.as_bytes(), variable.line as usize);
        let anywhere = |object| self.declarations.anywhere(object, key);
        self.declared_near(step, key).or_else(|| self.objects.iter().find_map(anywhere))
    }

    /// The declared size of the C array that `step` maps a section of, as in `a[1:n]`.
    pub fn array_size(&self, name: NameId, step: Step) -> Option<usize> {
        let Variable { expression, line } = self.variable_of(name)?;
        let (name, _) =
            expression.split_once('[').filter(|(_, rest)| !rest.contains(['[', '.', '>']))?;
        self.declared_near(step, key(name.as_bytes(), *line as usize))?.array
    }

    fn declared_near(&self, step: Step, key: u64) -> Option<Sizes> {
        let pc = self.caller(step);
        let object = self.object_at(pc)?;
        let unit = object.unit_at(pc)?;
        self.declarations.find(object, unit.header.offset(), key, || index(unit))
    }
}

fn index(unit: Unit<'_>) -> Index {
    let (mut entries, mut index, mut types) =
        (unit.entries(), Index::default(), FxHashMap::default());
    while let Ok(Some(entry)) = entries.next_dfs() {
        let Some((name, line, offset)) = declaration(unit, entry) else { continue };
        let sizes = *types.entry(offset).or_insert_with(|| sizes_of(unit, offset));
        for line in [line].into_iter().chain(entry.has_attr(gimli::DW_AT_external).then_some(0)) {
            // A template has a variable for each instance.
            let all = index.entry(key(&name, line)).or_insert(sizes);
            all.array = all.array.zip(sizes.array).map(|(one, other)| one.max(other));
            all.has_numbers &= sizes.has_numbers;
        }
    }
    index
}

/// The name, line and type of a variable, a parameter or a member.
fn declaration(unit: Unit<'_>, entry: &Entry) -> Option<(Reader, usize, UnitOffset)> {
    use gimli::{DW_TAG_formal_parameter, DW_TAG_member, DW_TAG_variable};
    [DW_TAG_variable, DW_TAG_formal_parameter, DW_TAG_member]
        .contains(&entry.tag())
        .then_some(())?;
    let name = unit.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?;
    Some((name, number(entry, gimli::DW_AT_decl_line)?, type_of(entry)?))
}

fn type_of(entry: &Entry) -> Option<UnitOffset> {
    let AttributeValue::UnitRef(offset) = entry.attr_value(gimli::DW_AT_type)? else { return None };
    Some(offset)
}

fn number(entry: &Entry, attribute: gimli::DwAt) -> Option<usize> {
    Some(entry.attr_value(attribute)?.udata_value()? as usize)
}

/// A type, the type that it is made from, and so on.
fn layers(unit: Unit<'_>, offset: UnitOffset) -> impl Iterator<Item = Entry> {
    std::iter::successors(unit.entry(offset).ok(), move |entry| unit.entry(type_of(entry)?).ok())
        .take(DEEPEST)
}

fn is_pointer(entry: &Entry) -> bool {
    entry.tag() == gimli::DW_TAG_pointer_type
}

fn is_array(entry: &Entry) -> bool {
    entry.tag() == gimli::DW_TAG_array_type
}

fn own_size(entry: &Entry) -> Option<usize> {
    if is_pointer(entry) { Some(size_of::<usize>()) } else { number(entry, gimli::DW_AT_byte_size) }
}

fn sizes_of(unit: Unit<'_>, offset: UnitOffset) -> Sizes {
    let element = element_type(unit, offset);
    Sizes {
        element: element.as_ref().and_then(own_size).filter(|&size| size > 0),
        has_numbers: element.is_some_and(|entry| entry.tag() == gimli::DW_TAG_base_type),
        array: array_size(unit, offset),
    }
}

/// `None` for what is neither an array nor a pointer.
fn element_type(unit: Unit<'_>, offset: UnitOffset) -> Option<Entry> {
    let mut layers = layers(unit, offset);
    layers.find(|entry| is_pointer(entry) || is_array(entry))?;
    layers.find(|entry| own_size(entry).is_some())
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
