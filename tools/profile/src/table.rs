//! The counters of each source line and variable.

use std::ops::{Index, IndexMut, Range};

use lighter_core::text::source::Text;
use lighter_core::{Name, Site};
use lighter_symbols::Object;
use lighter_tool_api::source;
use lighter_tool_api::tool::{Caller, Entries};
use rustc_hash::FxHashMap;

use crate::advice::Misstep;
use crate::report::{Costs, Label, Place, Tally};

pub type RowId = u32;

/// What a row counts at its line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Token {
    Kernel,
    Variable(Name),
    /// The bounds of a Fortran array, which the compiler copies as it sees fit.
    Descriptor(Name),
    /// `omp_target_alloc`
    Allocate,
    /// `omp_target_memcpy`
    Copy,
}

pub struct Row {
    pub label: Label,
    /// The first that led to it.
    pub token: Token,
    pub costs: Costs,
    pub waste: [Tally; Misstep::ALL.len()],
    /// The bytes that it has allocated and that are not freed.
    pub live: u64,
    /// The size of the blocks from here that were freed last, and how many of them there were.
    pub freed: (usize, u64),
}

/// What a list item is called if the compiler gave no name.
pub const UNNAMED: &str = "(unnamed)";

#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
    by_token: FxHashMap<(Site, Caller, Token), RowId>,
    by_label: FxHashMap<Label, RowId>,
    /// What each token was last called, for constructs that do not name it again.
    names: FxHashMap<Name, String>,
    /// Those whose debug data has been needed.
    objects: Vec<Object>,
}

impl Table {
    #[inline]
    pub fn row(&mut self, site: Site, caller: Caller, token: Token, entries: Entries<'_>) -> RowId {
        match self.by_token.get(&(site, caller, token)) {
            Some(&id) => id,
            None => self.learn(site, caller, token, entries),
        }
    }

    #[cold]
    fn learn(&mut self, site: Site, caller: Caller, token: Token, entries: Entries<'_>) -> RowId {
        let mut named = |name| {
            // SAFETY: the runtime has just given the names, or holds them in live mappings.
            let found = unsafe { source::named(name, entries) };
            self.names.extend(found.map(|found| (name, found.expression.to_string())));
            self.names.get(&name).cloned()
        };
        let variable = match token {
            Token::Kernel => None,
            Token::Variable(name) => named(name).or(Some(UNNAMED.into())),
            Token::Descriptor(name) => {
                Some(named(name).map_or("(descriptor)".into(), |name| name + " (descriptor)"))
            }
            Token::Allocate => Some("omp_target_alloc".into()),
            Token::Copy => Some("omp_target_memcpy".into()),
        };
        let label = Label { place: self.place(site, caller), variable };
        let id = *self.by_label.entry(label).or_insert_with_key(|label| {
            let (costs, waste, live, freed) = Default::default();
            self.rows.push(Row { label: label.clone(), token, costs, waste, live, freed });
            self.rows.len() as RowId - 1
        });
        self.by_token.insert((site, caller, token), id);
        id
    }

    /// The compiler's word for a directive, or else the debug data's for the call.
    pub fn place(&mut self, site: Site, Caller(caller): Caller) -> Place {
        // SAFETY: the runtime has just given the site, or holds it in a live mapping.
        let written = unsafe { source::directive(site) };
        if let Some(at) = written.filter(|at| !at.path.0.is_empty()) {
            return Place { file: at.path.to_string(), line: at.line };
        }
        let pc = caller.wrapping_sub(1);
        let Some(object) = self.object_at(pc) else {
            return Place { file: format!("{caller:#x}"), line: 0 };
        };
        match object.line(pc) {
            Some(at) => Place {
                file: Text(at.path.as_bytes()).to_string(),
                line: written.map_or(at.line, |written| written.line),
            },
            None => Place { file: object.symbol(pc), line: 0 },
        }
    }

    fn object_at(&mut self, pc: usize) -> Option<&Object> {
        let placed = lighter_symbols::placed().into_iter().find(|placed| placed.holds(pc))?;
        match self.objects.iter().position(|object| object.placed == placed) {
            Some(known) => Some(&self.objects[known]),
            None => Some(self.objects.push_mut(Object::open(placed).ok()?)),
        }
    }

    /// Another library may come to lie at these addresses.
    pub fn forget(&mut self, addresses: &Range<usize>) {
        self.names.retain(|name, _| !addresses.contains(&name.0));
        self.by_token.retain(|&(_, Caller(caller), token), _| {
            let named = matches!(token, Token::Variable(Name(name)) | Token::Descriptor(Name(name)) if addresses.contains(&name));
            !named && !addresses.contains(&caller)
        });
    }
}

impl Index<RowId> for Table {
    type Output = Row;

    fn index(&self, id: RowId) -> &Row {
        &self.rows[id as usize]
    }
}

impl IndexMut<RowId> for Table {
    fn index_mut(&mut self, id: RowId) -> &mut Row {
        &mut self.rows[id as usize]
    }
}
