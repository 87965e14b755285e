//! Findings that a team has accepted. An entry names no line, so it survives edits:
//!
//! ```text
//! class=stale-* variable=halo function=exchange file=src/*.c  # a comment
//! ```

use std::path::Path;

use lighter_core::text::source::is_fortran;
use wildmatch::WildMatch;

use super::paths;
use super::schema::{Call, Finding, Place};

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
    Directive,
    Caller,
}

const FIELDS: [(&str, Field); 6] = [
    ("class", Field::Class),
    ("variable", Field::Variable),
    ("function", Field::Function),
    ("file", Field::File),
    ("directive", Field::Directive),
    ("caller", Field::Caller),
];

/// Every class of finding.
pub(super) const CLASSES: [&str; 15] = [
    "allocation-leaked",
    "device-use-after-free",
    "host-dereferences-device-pointer",
    "host-freed-while-mapped",
    "mapping-leaked",
    "miscompiled-clause",
    "null-pointer",
    "out-of-section",
    "possible-results-lost-at-unmap",
    "results-lost-at-unmap",
    "runtime-error",
    "stale-device-read",
    "stale-host-read",
    "uninitialized-device-read",
    "unmapped-host-pointer",
];

impl Suppressions {
    /// Reads a file. The error names the first bad line.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        Self::from_bytes(&bytes, path)
    }

    /// The same for what has been read from `path`.
    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self, String> {
        Self::parse(&decode(bytes), &path.to_string_lossy())
    }

    pub(super) fn parse(text: &str, name: &str) -> Result<Self, String> {
        let (text, mut entries) = (text.replace("\r\n", "\n"), Vec::new());
        let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BOM).trim());
        for (line, number) in lines.zip(1..) {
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
pub(super) fn decode(bytes: &[u8]) -> String {
    let Some(wide) = bytes.strip_prefix(b"\xff\xfe") else {
        return String::from_utf8_lossy(bytes).into();
    };
    let units = wide.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    String::from_utf16_lossy(&Vec::from_iter(units))
}

fn conditions(line: &str) -> Result<Vec<(Field, String)>, String> {
    let line = line.replace(char::is_whitespace, " ");
    let mut words = shlex::split(&line).ok_or("a quotation is not closed")?.into_iter().peekable();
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
    let keys = || FIELDS.map(|(key, _)| format!("{key}=")).join(", ");
    let (field, glob) =
        known.ok_or_else(|| format!("{word:?} does not start with one of {}", keys()))?;
    let is_class = |class: &&str| WildMatch::new_case_insensitive(glob).matches(class);
    let glob = if matches!(field, Field::File) { glob.trim_start_matches("./") } else { glob };
    let why = match field {
        _ if glob.is_empty() => "has no value",
        _ if glob.ends_with(',') => "ends in a comma; only spaces go between conditions",
        Field::Class if !CLASSES.iter().any(is_class) => "matches no class",
        _ => return Ok((field, glob.into())),
    };
    Err(format!("{word:?} {why}"))
}

impl Entry {
    fn matches(&self, finding: &Finding) -> bool {
        self.conditions.iter().all(|(field, glob)| {
            let glob = match field {
                Field::Class => WildMatch::new_case_insensitive(glob),
                Field::File => WildMatch::new(glob),
                _ if has_fortran(finding) => WildMatch::new_case_insensitive(glob),
                _ => WildMatch::new(glob),
            };
            // `*` also matches what is not known.
            glob.matches("") || field.spellings(finding).iter().any(|name| glob.matches(name))
        })
    }
}

fn has_fortran(finding: &Finding) -> bool {
    let all = places(finding).chain(finding.stack.iter().map(|call| &call.place));
    all.filter_map(|place| place.file.as_ref()).any(|file| is_fortran(file.as_bytes()))
}

impl Field {
    /// The names under which this part of a finding can be given.
    fn spellings(self, finding: &Finding) -> Vec<String> {
        let and_bare = |name: &str| [name.to_owned(), bare(name)];
        let functions = |names: Vec<Option<&str>>| {
            let names = names.into_iter().flatten().flat_map(and_bare);
            names.flat_map(|name| tails(&name, "::")).collect()
        };
        match self {
            Self::Class => vec![finding.class.clone()],
            Self::Variable => finding.variable.iter().flat_map(|name| and_bare(name)).collect(),
            Self::Function => {
                functions(vec![function_of_directive(finding), function_of_access(finding)])
            }
            Self::Directive => functions(vec![function_of_directive(finding)]),
            Self::Caller => functions(finding.stack.iter().map(function_of_call).collect()),
            Self::File => {
                let paths = places(finding).filter_map(|place| finding.path_of(place));
                let paths = paths.flat_map(|path| [paths::resolved(&path), path]);
                paths.flat_map(|path| tails(&path.to_string_lossy(), "/")).collect()
            }
        }
    }
}

fn places(finding: &Finding) -> impl Iterator<Item = &Place> {
    finding.directive.iter().chain(&finding.access)
}

fn function_of_directive(finding: &Finding) -> Option<&str> {
    finding.function.as_deref().or_else(|| finding.directive.as_ref()?.function())
}

fn function_of_access(finding: &Finding) -> Option<&str> {
    let access = finding.access.as_ref()?;
    let is_it = |call: &&Call| (&call.place.file, call.place.line) == (&access.file, access.line);
    access.function().or_else(|| function_of_call(finding.stack.iter().find(is_it)?))
}

fn function_of_call(call: &Call) -> Option<&str> {
    call.function.as_deref().or(call.place.function())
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
    let path = places(finding).find_map(|place| finding.path_of(place));
    let file = path.map(|path| paths::within_project(&path, finding.directory.as_ref()));
    let (file, variable) =
        (file.as_deref().map(Path::to_string_lossy), finding.variable.as_deref().map(bare));
    let function = match function_of_directive(finding) {
        None => ("function", function_of_access(finding)),
        known => ("directive", known),
    };
    let parts = [
        ("class", Some(&*finding.class)),
        ("variable", variable.as_deref()),
        function,
        ("file", file.as_deref()),
    ];
    let condition =
        |(key, value): (&str, Option<&str>)| Some(format!("{key}={}", glob_for(value?)?));
    Vec::from_iter(parts.into_iter().filter_map(condition)).join(" ")
}

/// The narrowest pattern for a name, quoted if need be. `?` stands for what cannot be written.
fn glob_for(name: &str) -> Option<String> {
    let is_special = |letter: char| {
        letter == '*' || letter.is_control() || letter.is_whitespace() && letter != ' '
    };
    let glob = Some(name).filter(|name| !name.is_empty())?.replace(is_special, "?");
    let glob = glob.strip_suffix(',').map_or(glob.clone(), |rest| format!("{rest}?"));
    match glob.contains([' ', '"', '\'', '\\']) {
        true => shlex::try_quote(&glob).ok().map(Into::into),
        false => Some(glob),
    }
}
