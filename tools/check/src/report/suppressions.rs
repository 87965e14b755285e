//! Findings that a team has accepted. An entry names no line, so it survives edits:
//!
//! ```text
//! class=stale-* variable=halo function=exchange file=src/*.c  # a comment
//! ```

use std::path::Path;

use wildmatch::WildMatch;

use super::schema::{Finding, Place};

/// The entries of a suppressions file.
#[derive(Default)]
pub struct Suppressions(Vec<Entry>);

/// It matches a finding if all its conditions hold.
struct Entry {
    /// `FILE:LINE: TEXT`
    source: String,
    conditions: Vec<(Field, String)>,
}

#[derive(Clone, Copy)]
enum Field {
    Class,
    Variable,
    Function,
    File,
}

const FIELDS: [(&str, Field); 4] = [
    ("class", Field::Class),
    ("variable", Field::Variable),
    ("function", Field::Function),
    ("file", Field::File),
];

impl Suppressions {
    /// Reads a file. The error names the first bad line.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        let (text, mut entries) = (decode(&bytes), Vec::new());
        for (line, number) in text.lines().map(|line| line.trim_start_matches(BOM).trim()).zip(1..)
        {
            let conditions = conditions(line).map_err(|why| format!("{name}:{number}: {why}"))?;
            if !conditions.is_empty() {
                entries.push(Entry { source: format!("{name}:{number}: {line}"), conditions });
            }
        }
        Ok(Self(entries))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn accept(&self, finding: &Finding) -> bool {
        self.0.iter().any(|entry| entry.matches(finding))
    }

    /// The entries that match none of the findings, each as `FILE:LINE: TEXT`.
    pub(super) fn unused(&self, findings: &[&Finding]) -> Vec<String> {
        let is_unused = |entry: &&Entry| !findings.iter().any(|finding| entry.matches(finding));
        self.0.iter().filter(is_unused).map(|entry| entry.source.clone()).collect()
    }
}

const BOM: char = '\u{feff}';

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> String {
    let Some(wide) = bytes.strip_prefix(b"\xff\xfe") else {
        return String::from_utf8_lossy(bytes).into();
    };
    let units = wide.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    String::from_utf16_lossy(&Vec::from_iter(units))
}

fn conditions(line: &str) -> Result<Vec<(Field, String)>, String> {
    let mut words = shlex::split(line).ok_or("a quotation is not closed")?.into_iter().peekable();
    let mut conditions = Vec::new();
    while let Some(mut word) = words.next() {
        // There may be spaces around the `=`.
        word.extend(words.next_if(|next| next.starts_with('=')));
        let lacks_value = word.ends_with('=') && word.matches('=').count() == 1;
        word.extend(words.next_if(|next| lacks_value && !next.contains('=')));
        conditions.push(condition(&word)?);
    }
    Ok(conditions)
}

fn condition(word: &str) -> Result<(Field, String), String> {
    let known = word.split_once('=').and_then(|(key, glob)| {
        Some((FIELDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?.1, glob))
    });
    match known {
        Some((_, "")) => Err(format!("{word:?} has no value")),
        Some((field, glob)) => Ok((field, glob.into())),
        None => Err(format!("{word:?} does not start with class=, variable=, function= or file=")),
    }
}

impl Entry {
    fn matches(&self, finding: &Finding) -> bool {
        self.conditions.iter().all(|(field, glob)| {
            let glob = match field {
                Field::Class => WildMatch::new_case_insensitive(glob),
                Field::File => WildMatch::new(glob.trim_start_matches("./")),
                _ if is_fortran(finding) => WildMatch::new_case_insensitive(glob),
                _ => WildMatch::new(glob),
            };
            // `*` also matches what is not known.
            glob.matches("") || field.spellings(finding).iter().any(|name| glob.matches(name))
        })
    }
}

fn is_fortran(finding: &Finding) -> bool {
    let mut extensions = places(finding).filter_map(|place| place.file.as_ref()?.rsplit_once('.'));
    extensions.any(|(_, extension)| extension.starts_with(['f', 'F']))
}

impl Field {
    /// The names under which this part of a finding can be given.
    fn spellings(self, finding: &Finding) -> Vec<String> {
        let and_bare = |name: &str| [name.to_owned(), bare(name)];
        match self {
            Self::Class => vec![finding.class.clone()],
            Self::Variable => finding.variable.iter().flat_map(|name| and_bare(name)).collect(),
            Self::Function => {
                functions(finding).flat_map(and_bare).flat_map(|name| tails(&name, "::")).collect()
            }
            Self::File => {
                let paths = places(finding).filter_map(|place| finding.path_of(place));
                paths.flat_map(|path| tails(&path.to_string_lossy(), "/")).collect()
            }
        }
    }
}

fn places(finding: &Finding) -> impl Iterator<Item = &Place> {
    let calls = finding.stack.iter().map(|call| &call.place);
    finding.directive.iter().chain(&finding.access).chain(calls)
}

fn functions(finding: &Finding) -> impl Iterator<Item = &str> {
    let calls = finding.stack.iter().filter_map(|call| call.function.as_deref());
    finding
        .function
        .as_deref()
        .into_iter()
        .chain(calls)
        .chain(places(finding).filter_map(Place::function))
}

/// `a/b/c`, `b/c` and `c`.
fn tails(name: &str, separator: &str) -> Vec<String> {
    let starts = name.match_indices(separator).map(|(at, _)| at + separator.len());
    [0].into_iter().chain(starts).map(|start| name[start..].into()).collect()
}

/// A name without its subscripts or parameters: `grid(i)%u(1:n)` becomes `grid%u`.
fn bare(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |letter: &char| {
        depth += i32::from("[(".contains(*letter));
        let is_outside = depth == 0;
        depth -= i32::from("])".contains(*letter));
        is_outside
    };
    if name.starts_with('(') { name.into() } else { name.chars().filter(is_outside).collect() }
}

/// The entry that accepts this finding, and as few others as can be said without a line.
pub(super) fn entry_for(finding: &Finding) -> String {
    let file = places(finding).find_map(|place| place.file.as_ref()?.rsplit('/').next());
    let variable = finding.variable.as_deref().map(bare);
    let values = [Some(&*finding.class), variable.as_deref(), functions(finding).next(), file];
    let condition = |((key, _), value): (&(&str, Field), Option<&str>)| {
        // A line break would end the entry; `?` matches it.
        let value = value.filter(|value| !value.is_empty())?.replace(char::is_control, "?");
        let is_plain =
            !value.contains(|letter: char| letter.is_whitespace() || "\"'\\".contains(letter));
        Some(format!(
            "{key}={}",
            if is_plain { value.as_str().into() } else { shlex::try_quote(&value).ok()? }
        ))
    };
    FIELDS.iter().zip(values).filter_map(condition).collect::<Vec<_>>().join(" ")
}
