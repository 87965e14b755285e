//! The variables and functions of one compilation unit, by name.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{DW_AT_name, UnitOffset};

use crate::names::KERNEL_PREFIX;
use crate::types::{Entry, Type, Unit, declared_line};
use crate::volatiles::Volatile;

/// A variable, a parameter or a member.
#[derive(Clone)]
pub struct Declaration {
    /// As it is written.
    pub name: String,
    /// From 1; zero if it is not known.
    pub line: u32,
    /// Its type.
    pub of: Type,
    /// The structure, if it is a member.
    pub owner: Option<Type>,
    /// Whether it has a symbol.
    pub is_static: bool,
    /// Whether it is a function's parameter, or a dummy argument.
    pub is_parameter: bool,
}

/// What one compilation unit declares.
pub struct Declarations {
    unit: Arc<Unit>,
    variables: HashMap<String, Vec<Declaration>>,
    kernels: HashMap<String, UnitOffset>,
    pub(crate) volatiles: Vec<Volatile>,
}

impl Declarations {
    pub(crate) fn read(unit: Unit) -> Self {
        let unit = Arc::new(unit);
        let (variables, kernels, volatiles) = Default::default();
        let mut all = Self { unit: unit.clone(), variables, kernels, volatiles };
        let (mut entries, mut scopes) = (unit.unit.entries(), Vec::new());
        while let Ok(Some(entry)) = entries.next_dfs() {
            scopes.truncate(entry.depth().cast_unsigned());
            all.add(entry, scopes.last().copied());
            if entry.tag() == gimli::DW_TAG_variable {
                all.volatiles.extend(Volatile::read(&unit, entry, &scopes));
            }
            scopes.push(entry.offset());
        }
        all
    }

    fn add(&mut self, entry: &Entry, scope: Option<UnitOffset>) -> Option<()> {
        let owner = match entry.tag() {
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => None,
            gimli::DW_TAG_member => Some(Type { unit: self.unit.clone(), offset: scope? }),
            gimli::DW_TAG_subprogram => {
                let name = self.unit.text(entry, DW_AT_name)?;
                self.kernels
                    .extend(name.starts_with(KERNEL_PREFIX).then(|| (name, entry.offset())));
                return None;
            }
            _ => return None,
        };
        let found = Declaration { owner, ..self.declaration(entry)? };
        self.variables.entry(found.name.clone()).or_default().push(found);
        Some(())
    }

    fn declaration(&self, entry: &Entry) -> Option<Declaration> {
        let has = |attribute| entry.has_attr(attribute);
        Some(Declaration {
            name: self.unit.text(entry, DW_AT_name)?,
            line: declared_line(entry),
            of: Type::of(&self.unit, entry)?,
            owner: None,
            is_static: has(gimli::DW_AT_external) || has(gimli::DW_AT_linkage_name),
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
        })
    }

    /// All that have this name, in any scope.
    pub fn named(&self, name: &str) -> &[Declaration] {
        self.variables.get(name).map_or(&[], Vec::as_slice)
    }

    /// Without the first, through which a runtime passes the launch's environment.
    pub(crate) fn parameters(&self, kernel: &str) -> Option<Vec<Declaration>> {
        let children = self.unit.children(*self.kernels.get(kernel)?)?;
        let parameters = children.iter().filter(|it| it.tag() == gimli::DW_TAG_formal_parameter);
        let is_environment =
            |it: &&Entry| self.unit.text(it, DW_AT_name).is_some_and(|name| name == "dyn_ptr");
        Some(
            parameters
                .skip_while(is_environment)
                .map_while(|entry| self.declaration(entry))
                .collect(),
        )
    }

    /// The major version of the compiler, if that has this name: `clang` or `flang`.
    pub fn version_of(&self, compiler: &str) -> Option<u32> {
        let root = self.unit.unit.entry(self.unit.unit.header.root_offset()).ok()?;
        let producer = self.unit.text(&root, gimli::DW_AT_producer)?;
        producer.split_once(&format!("{compiler} version "))?.1.split('.').next()?.parse().ok()
    }
}
