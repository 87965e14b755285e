//! A finding as text.

use std::fmt::{self, Display, Formatter};
use std::io::IsTerminal;
use std::ops::Range;

use annotate_snippets::renderer::{DEFAULT_HELP_STYLE, DEFAULT_LINE_NUM_STYLE, Style as Colour};
use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use lighter_core::text::source::Text;
use lighter_os::settings;

use super::schema::{Finding, Place};

/// The columns that a line number is right-aligned in.
const GUTTER: usize = 5;
/// Source lines are cut when they are read, and need not be cut again.
const WIDTH: usize = 1000;

/// Whether text has colours.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Style {
    #[default]
    Plain,
    Coloured,
}

impl Style {
    /// Colours on a terminal, unless the user has turned them off.
    pub fn of(stream: &impl IsTerminal) -> Self {
        let is_off = settings::text("NO_COLOR").is_some()
            || settings::text("TERM").is_some_and(|name| name == "dumb");
        if stream.is_terminal() && !is_off { Self::Coloured } else { Self::Plain }
    }

    fn render(self, group: Group<'_>) -> String {
        let renderer = if self == Self::Coloured { Renderer::styled() } else { Renderer::plain() };
        renderer.term_width(WIDTH).render(&[group])
    }

    fn paint(self, colour: Colour, text: &str) -> String {
        if self == Self::Coloured { format!("{colour}{text}{colour:#}") } else { text.into() }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line, self.column) {
            (Some(file), Some(line), Some(column)) => write!(f, "{file}:{line}:{column}"),
            (Some(file), Some(line), None) => write!(f, "{file}:{line}"),
            _ => f.write_str(self.symbol.as_deref().unwrap_or("an unknown place")),
        }
    }
}

/// One line, free of control characters: a merged report may come from anywhere.
pub fn line(text: impl Display) -> String {
    format!("{}\n", Text(text.to_string().as_bytes()))
}

/// The class, the variable and the directive.
pub fn label(finding: &Finding) -> String {
    let variable = finding.variable.as_ref().map(|name| format!(" of `{name}`"));
    let place = finding.directive.as_ref().map(|place| format!(" at {place}"));
    [finding.class.clone(), variable.unwrap_or_default(), place.unwrap_or_default()].concat()
}

/// `process` follows the class, as in ` (rank 3)`.
pub fn finding(finding: &Finding, process: &str, style: Style) -> String {
    heading(finding, finding.directive.as_ref(), process, style) + &body(finding, style)
}

/// The title, and the arrow that points at `place`.
pub fn heading(finding: &Finding, place: Option<&Place>, process: &str, style: Style) -> String {
    let class = Text(finding.class.as_bytes()).to_string();
    let title = level(finding).primary_title(&finding.message).id(class).footnote(process);
    let arrow = place
        .map(|place| format!("  {} {}", style.paint(DEFAULT_LINE_NUM_STYLE, "-->"), line(place)));
    style.render(Group::with_title(title)) + "\n" + &arrow.unwrap_or_default()
}

/// All that follows the heading, and an empty line.
pub fn body(finding: &Finding, style: Style) -> String {
    let show = |place: &Place, mark| excerpt(place, mark, level(finding), style);
    let mut text = String::new();
    text.extend(finding.directive.iter().map(|place| show(place, list_item(finding, place))));
    if let Some(place) = &finding.access {
        let who = finding.thread.zip(finding.team);
        let who = who.map(|(thread, team)| format!(", in thread {thread} of team {team}"));
        text += &line(format_args!("  the access is at {place}{}", who.unwrap_or_default()));
        text += &show(place, token(place));
    }
    text += &stack(finding);
    if let Some(place) = &finding.used {
        text +=
            &(line(format_args!("  the value is used at {place}")) + &show(place, token(place)));
    }
    if finding.presumed {
        text += &line("  the value could not be followed to its end, and is taken to be used");
    }
    for note in &finding.history {
        text += &line(format_args!("  {} at {}", note.event, note.place));
        text.extend(
            (finding.directive.as_ref() != Some(&note.place)).then(|| show(&note.place, None)),
        );
    }
    text + &format!("  {}: {}\n", style.paint(DEFAULT_HELP_STYLE, "help"), line(&finding.help))
}

fn level(finding: &Finding) -> Level<'static> {
    if finding.is_error() { Level::ERROR } else { Level::WARNING }
}

fn stack(finding: &Finding) -> String {
    let calls = finding.stack.iter().enumerate().map(|(depth, call)| match &call.function {
        Some(function) => line(format_args!("    #{depth} {function} at {}", call.place)),
        None => line(format_args!("    #{depth} {}", call.place)),
    });
    finding.stack.first().map(|_| line("  call stack:")).into_iter().chain(calls).collect()
}

/// The source lines of a place, with the bytes `mark` underlined.
fn excerpt(place: &Place, mark: Option<Range<usize>>, level: Level<'_>, style: Style) -> String {
    let Some((source, first)) = place.source.as_deref().zip(place.line) else {
        return String::new();
    };
    let shown = source.lines().count() + usize::from(mark.is_some());
    let snippet = Snippet::<Annotation<'_>>::source(source).line_start(first as usize).fold(false);
    let snippet = snippet.annotations(mark.map(|span| AnnotationKind::Primary.span(span)));
    let last = first as usize + source.lines().count().saturating_sub(1);
    let indent = " ".repeat(GUTTER.saturating_sub(last.to_string().len()));
    let text = style.render(Group::with_level(level).element(snippet));
    // The renderer frames the source with empty lines, which hold only the gutter.
    let lines = Vec::from_iter(text.lines().skip(1));
    lines[..lines.len().min(shown)].iter().map(|line| format!("{indent}{line}\n")).collect()
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The word, or else the character, at a place's column.
fn token(place: &Place) -> Option<Range<usize>> {
    let start = place.before_column()?.len();
    let rest = place.source.as_ref()?[start..].lines().next()?;
    let word = rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len());
    Some(start..start + word.max(rest.chars().next()?.len_utf8()))
}

/// Where the clauses of a directive name the variable.
fn list_item(finding: &Finding, directive: &Place) -> Option<Range<usize>> {
    let (source, item) = (directive.source.as_ref()?, finding.variable.as_deref()?);
    let mut spans = source.match_indices(item).map(|(start, _)| start..start + item.len());
    spans.find(|span| {
        let (before, after) = (&source[..span.start], &source[span.end..]);
        before.contains('(') && !before.ends_with(is_in_word) && !after.starts_with(is_in_word)
    })
}
