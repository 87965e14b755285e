//! The counters of each source line and variable.

use std::ops::{Index, IndexMut, Range};

use lighter_core::text::source::UNKNOWN;
use lighter_core::{Name, Site};
use lighter_host::source;
use lighter_host::tool::Caller;
use rustc_hash::FxHashMap;

use crate::advice::Misstep;
use crate::report::{Costs, Place, Tally};

pub type RowId = u32;

/// The code that a row is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Line(Place),
    /// A call whose line only the debug data can give.
    Code(Caller),
}

/// What a row counts there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Kernel,
    Variable(String),
    Routine(&'static str),
}

/// A [`Subject`] whose text has not been read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Token {
    Kernel,
    Variable(Name),
    Routine(Routine),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Routine {
    Allocate,
    Copy,
}

pub struct Row {
    pub origin: Origin,
    pub subject: Subject,
    pub costs: Costs,
    pub waste: [Tally; Misstep::ALL.len()],
    /// The bytes that it has allocated and that are not freed.
    pub live: u64,
    /// The size of the blocks from here that were freed last, and how many of them there were.
    pub freed: (usize, u64),
}

#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
    by_token: FxHashMap<(Site, Caller, Token), RowId>,
    by_text: FxHashMap<(Origin, Subject), RowId>,
}

impl Table {
    #[inline]
    pub fn row(&mut self, site: Site, caller: Caller, token: Token) -> RowId {
        match self.by_token.get(&(site, caller, token)) {
            Some(&id) => id,
            None => self.learn(site, caller, token),
        }
    }

    #[cold]
    fn learn(&mut self, site: Site, caller: Caller, token: Token) -> RowId {
        let subject = match token {
            Token::Kernel => Subject::Kernel,
            Token::Variable(name) => Subject::Variable(match source::variable(name).expression {
                UNKNOWN => "(unnamed)".into(),
                expression => expression.to_string(),
            }),
            Token::Routine(Routine::Allocate) => Subject::Routine("omp_target_alloc"),
            Token::Routine(Routine::Copy) => Subject::Routine("omp_target_memcpy"),
        };
        let origin = match source::location(site) {
            at if at.is_known() => Origin::Line(Place { file: at.path.to_string(), line: at.line }),
            _ => Origin::Code(caller),
        };
        let id = *self.by_text.entry((origin.clone(), subject.clone())).or_insert_with(|| {
            let (costs, waste, live, freed) = Default::default();
            self.rows.push(Row { origin, subject, costs, waste, live, freed });
            self.rows.len() as RowId - 1
        });
        self.by_token.insert((site, caller, token), id);
        id
    }

    /// Another library may come to lie at these addresses.
    pub fn forget(&mut self, addresses: &Range<usize>) {
        self.by_token.retain(|&(_, Caller(caller), token), _| {
            let named = matches!(token, Token::Variable(Name(name)) if addresses.contains(&name));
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

impl Subject {
    /// Its name in the report.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Kernel => None,
            Self::Variable(name) => Some(name),
            Self::Routine(name) => Some(name),
        }
    }
}
