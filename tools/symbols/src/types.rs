//! The types of variables, by the debug data.

use std::sync::Arc;

use gimli::{AttributeValue, DwAt, Dwarf, UnitOffset, UnitRef};

use crate::Reader;

pub(crate) type Entry = gimli::DebuggingInformationEntry<Reader>;

/// Damaged data could lead from type to type in circles.
pub(crate) const DEEPEST: usize = 64;

/// A compilation unit that keeps its debug data alive.
pub(crate) struct Unit {
    pub dwarf: Arc<Dwarf<Reader>>,
    pub unit: gimli::Unit<Reader>,
}

impl Unit {
    pub fn get(&self) -> UnitRef<'_, Reader> {
        self.unit.unit_ref(&self.dwarf)
    }

    pub fn text(&self, entry: &Entry, attribute: DwAt) -> Option<String> {
        let bytes = self.get().attr_string(entry.attr_value(attribute)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).into())
    }

    pub fn children(&self, offset: UnitOffset) -> Option<Vec<Entry>> {
        let mut tree = self.unit.entries_tree(Some(offset)).ok()?;
        let (mut children, mut all) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            all.push(child.entry().clone());
        }
        Some(all)
    }
}

pub(crate) fn number(entry: &Entry, attribute: DwAt) -> Option<usize> {
    Some(entry.attr_value(attribute)?.udata_value()? as usize)
}

/// The line of a declaration, from 1; zero if it is not known.
pub(crate) fn declared_line(entry: &Entry) -> u32 {
    number(entry, gimli::DW_AT_decl_line).unwrap_or(0) as u32
}

pub(crate) fn reference(entry: &Entry, attribute: DwAt) -> Option<UnitOffset> {
    let AttributeValue::UnitRef(offset) = entry.attr_value(attribute)? else { return None };
    Some(offset)
}

/// Whether a type only names or qualifies another.
fn is_alias(entry: &Entry) -> bool {
    use gimli::{DW_TAG_atomic_type as ATOMIC, DW_TAG_const_type as CONST};
    use gimli::{DW_TAG_restrict_type as RESTRICT, DW_TAG_volatile_type as VOLATILE};
    matches!(entry.tag(), gimli::DW_TAG_typedef | CONST | VOLATILE | RESTRICT | ATOMIC)
}

/// A type of the program.
#[derive(Clone)]
pub struct Type {
    pub(crate) unit: Arc<Unit>,
    pub(crate) offset: UnitOffset,
}

/// What a type is, behind its other names and its qualifiers.
pub enum Kind {
    /// A built-in type.
    Number,
    /// Fortran's `character`.
    Character,
    /// With what it leads to, unless that is `void`.
    Pointer(Option<Type>),
    /// C++'s, with what it leads to.
    Reference(Type),
    /// In C, an array of arrays may be one of these or several.
    Array(Array),
    /// A structure, a class or a derived type. Base classes are members without a name.
    Structure(Vec<Member>),
    /// A union, an enumeration, or what cannot be read.
    Other,
}

/// The type of an array.
pub struct Array {
    /// What it holds.
    pub element: Type,
    /// In the order that they are written.
    pub bounds: Vec<Bounds>,
    /// Whether the variable is a [descriptor](crate::descriptor), and the elements lie elsewhere.
    pub has_descriptor: bool,
}

/// Those of one dimension. `None` is a value that only the running program knows.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The first subscript.
    pub lower: Option<isize>,
    /// The number of subscripts.
    pub count: Option<usize>,
}

/// A part of a structure.
pub struct Member {
    /// Empty for a base class or an anonymous structure.
    pub name: String,
    /// The bytes that precede it.
    pub offset: usize,
    /// Its type.
    pub of: Type,
}

impl Type {
    /// The type of a variable or a member, or the one that a type is made from.
    pub(crate) fn of(unit: &Arc<Unit>, entry: &Entry) -> Option<Self> {
        Some(Self { unit: unit.clone(), offset: reference(entry, gimli::DW_AT_type)? })
    }

    /// It, and each type that it is made from in turn.
    fn layers(&self) -> impl Iterator<Item = Entry> {
        let at = |offset| self.unit.unit.entry(offset).ok();
        let inner = move |entry: &Entry| at(reference(entry, gimli::DW_AT_type)?);
        std::iter::successors(at(self.offset), inner).take(DEEPEST)
    }

    fn entry(&self) -> Option<Entry> {
        self.layers().find(|entry| !is_alias(entry))
    }

    pub(crate) fn is_volatile(&self) -> bool {
        self.layers().take_while(is_alias).any(|entry| entry.tag() == gimli::DW_TAG_volatile_type)
    }

    /// Whether it was declared in Fortran.
    pub fn is_fortran(&self) -> bool {
        let root = self.unit.unit.header.root_offset();
        let root = self.unit.unit.entry(root).ok();
        let language = root.and_then(|root| root.attr_value(gimli::DW_AT_language));
        matches!(language, Some(AttributeValue::Language(code))
            if code.static_string().is_some_and(|name| name.contains("Fortran")))
    }

    /// What it is.
    pub fn kind(&self) -> Kind {
        self.entry().and_then(|entry| self.kind_of(&entry)).unwrap_or(Kind::Other)
    }

    fn kind_of(&self, entry: &Entry) -> Option<Kind> {
        let inner = Self::of(&self.unit, entry);
        let children = || self.unit.children(entry.offset());
        Some(match entry.tag() {
            gimli::DW_TAG_base_type => Kind::Number,
            gimli::DW_TAG_string_type => Kind::Character,
            gimli::DW_TAG_pointer_type => Kind::Pointer(inner),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                Kind::Reference(inner?)
            }
            gimli::DW_TAG_array_type => Kind::Array(Array {
                element: inner?,
                bounds: children()?.iter().map(|dimension| self.bounds(dimension)).collect(),
                has_descriptor: entry.has_attr(gimli::DW_AT_data_location),
            }),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                Kind::Structure(children()?.iter().filter_map(|child| self.member(child)).collect())
            }
            _ => Kind::Other,
        })
    }

    fn bounds(&self, dimension: &Entry) -> Bounds {
        let lower = match dimension.attr_value(gimli::DW_AT_lower_bound) {
            Some(given) => given.sdata_value().map(|lower| lower as isize),
            None => Some(self.is_fortran().into()),
        };
        Bounds { lower, count: number(dimension, gimli::DW_AT_count) }
    }

    fn member(&self, entry: &Entry) -> Option<Member> {
        Some(Member {
            offset: number(entry, gimli::DW_AT_data_member_location)?,
            name: self.unit.text(entry, gimli::DW_AT_name).unwrap_or_default(),
            of: Self::of(&self.unit, entry)?,
        })
    }

    /// Its bytes, if they are fixed.
    pub fn size(&self) -> Option<usize> {
        let (mut inner, mut count) = (self.clone(), 1usize);
        for _ in 0..DEEPEST {
            let entry = inner.entry()?;
            if let Some(size) = number(&entry, gimli::DW_AT_byte_size) {
                return size.checked_mul(count).filter(|size| size >> 40 == 0);
            }
            match inner.kind_of(&entry)? {
                Kind::Pointer(_) | Kind::Reference(_) => {
                    return count.checked_mul(size_of::<usize>());
                }
                Kind::Array(Array { element, bounds, has_descriptor: false }) => {
                    count =
                        bounds.iter().try_fold(count, |all, one| all.checked_mul(one.count?))?;
                    inner = element;
                }
                _ => return None,
            }
        }
        None
    }
}
