//! The text of a directive, and of the Fortran region that it opens.

use lighter_core::text::source::is_fortran;
use lighter_symbols::Line;
use lighter_symbols::item::{self, is_in_name};

use crate::report::source;

/// The most lines of a region that are read.
const LONGEST: usize = 2000;
const SENTINEL: &str = "!$omp";

pub struct Directive {
    /// The number of its first line.
    pub line: u32,
    /// On one line.
    pub text: String,
    /// The statements after it, likewise.
    following: Vec<String>,
}

/// The arguments of each clause or call that has this name.
pub fn arguments<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let whole = text.match_indices(name).filter(|&(at, _)| !text[..at].ends_with(is_in_name));
    whole.filter_map(|(at, _)| Some(item::bracketed(text[at + name.len()..].trim_start())?.0))
}

pub fn has_word(text: &str, word: &str) -> bool {
    text.split(|c| !is_in_name(c)).any(|own| own == word)
}

/// The words of a Fortran directive, if the statement is one.
pub fn as_directive(statement: &str) -> Option<&str> {
    statement.strip_prefix(SENTINEL).map(str::trim_start)
}

/// In lower case, without comments and with continuation lines joined.
fn fortran_statements(lines: impl Iterator<Item = String>) -> Vec<String> {
    let (mut statements, mut is_continued) = (Vec::<String>::new(), false);
    for line in lines.take(LONGEST).map(|line| line.trim().to_lowercase()) {
        let (sentinel, rest) =
            line.split_at(if line.starts_with(SENTINEL) { SENTINEL.len() } else { 0 });
        let code = rest.split('!').next().unwrap_or_default().trim();
        let words = code.trim_matches('&');
        match statements.last_mut().filter(|_| is_continued) {
            _ if code.is_empty() => continue,
            Some(last) => last.extend([" ", words]),
            None => statements.push(format!("{sentinel} {words}").trim().into()),
        }
        is_continued = code.ends_with('&');
    }
    statements
}

/// By how much a statement changes the number of open `do` loops.
fn nesting(statement: &str) -> i32 {
    let unlabelled =
        statement.split_once(':').filter(|(label, _)| label.trim().chars().all(is_in_name));
    let mut words = unlabelled.map_or(statement, |(_, rest)| rest).split_whitespace();
    match (words.next(), words.next()) {
        (Some("do"), _) => 1,
        (Some("enddo"), _) | (Some("end"), Some("do")) => -1,
        _ => 0,
    }
}

impl Directive {
    /// `None` if the source is not there.
    pub fn read(at: &Line) -> Option<Self> {
        let mut lines = source::lines(at.path.as_ref(), at.line)?;
        if is_fortran(at.path.as_bytes()) {
            let mut following = fortran_statements(lines);
            let text = as_directive(following.first()?)?.into();
            following.remove(0);
            return Some(Self { line: at.line, text, following });
        }
        let mut text = lines.next()?;
        while text.ends_with('\\') {
            text.pop();
            text += &lines.next()?;
        }
        Some(Self { line: at.line, text, following: Vec::new() })
    }

    /// The list items of a `target update`.
    pub fn motions(&self) -> impl Iterator<Item = &str> {
        let lists = ["to", "from"].into_iter().flat_map(|clause| arguments(&self.text, clause));
        lists
            .filter_map(|list| item::split(list, ':').pop())
            .flat_map(|list| item::split(list, ','))
    }

    /// The list items of the `map` clauses that copy to the host.
    pub fn copied_back(&self) -> impl Iterator<Item = &str> {
        let lists =
            arguments(&self.text, "map").filter_map(|list| match item::split(list, ':')[..] {
                [kind, items] => kind.ends_with("from").then_some(items),
                _ => Some(list),
            });
        lists.flat_map(|list| item::split(list, ','))
    }

    /// The statements of a Fortran `target` region.
    pub fn region(&self) -> &[String] {
        let is_loop =
            ["do", "distribute", "loop", "simd"].iter().any(|word| has_word(&self.text, word));
        let mut depth = 0;
        let is_last = |statement: &String| {
            depth += nesting(statement);
            is_loop && depth == 0 || as_directive(statement).is_some_and(|it| it.contains("target"))
        };
        &self.following[..self.following.iter().position(is_last).unwrap_or(0)]
    }
}
