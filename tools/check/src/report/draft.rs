//! What all findings have in common: the variable, the element, the places and the history.

use super::{Class, Finding, LEAKED, Note, Reports, Step, Subject};
use crate::access::{Access, Side, Use};

/// A finding's facts.
pub struct About<'a> {
    pub class: Class,
    pub step: Step,
    pub subject: &'a Subject,
    pub access: Option<&'a Access>,
    /// The address of the byte in question, in the subject's terms.
    pub addr: Option<usize>,
}

impl<'a> About<'a> {
    pub fn access(
        class: Class,
        access: &'a Access,
        addr: usize,
        subject: &'a Subject,
        step: Step,
    ) -> Self {
        Self { access: Some(access), addr: Some(addr), ..Self::whole(class, subject, step) }
    }

    pub fn whole(class: Class, subject: &'a Subject, step: Step) -> Self {
        Self { class, step, subject, access: None, addr: None }
    }
}

/// The words for them.
pub struct Draft {
    /// The list item as it was written.
    pub item: Option<String>,
    pub element_size: Option<usize>,
    /// The variable, and the part of it that was accessed, as phrases.
    pub whole: String,
    pub part: String,
    /// Who made the access, and what it did: `a kernel reads`.
    pub deed: String,
    pub is_fortran: bool,
}

impl Draft {
    /// `map(to: x)` for `map(to: `, in backquotes.
    pub fn clause(&self, opening: &str) -> String {
        format!("`{opening}{})`", self.item.as_deref().unwrap_or("..."))
    }

    pub fn directive(&self, opening: &str) -> String {
        self.clause(&format!(
            "{} target {opening}",
            if self.is_fortran { "!$omp" } else { "#pragma omp" }
        ))
    }

    /// The access, and then `rest`.
    pub fn sentence(&self, rest: &str) -> String {
        format!("{} {}{rest}", self.deed, self.part)
    }
}

impl Reports {
    /// `say` gives the message and the help, if the finding is new.
    pub(super) fn report(
        &mut self,
        about: About<'_>,
        say: impl FnOnce(&Draft) -> (String, String),
    ) {
        let About { class, step, subject, access, addr } = about;
        self.found((class, step, subject.label.name), |reports| {
            let directive = reports.place_of(step);
            let file = directive.as_ref().and_then(|place| place.file.as_deref()?.rsplit_once('.'));
            let is_fortran = file.is_some_and(|(_, extension)| extension.starts_with(['f', 'F']));
            let item =
                reports.variable_of(subject.label.name).map(|variable| variable.expression.clone());
            let element_size = reports.size_of_element(subject, step, access, is_fortran);
            // The first byte that differs may lie anywhere in a scalar.
            let scalar = access
                .filter(|access| access.what == Use::Value)
                .map_or(1, |access| access.span.len());
            let offset = addr.map(|addr| addr.wrapping_sub(subject.label.base).cast_signed());
            let offset =
                offset.map(|offset| offset & -(1 << scalar.min(element_size.unwrap_or(8)).ilog2()));
            let index = offset
                .zip(element_size)
                .map(|(offset, size)| offset.div_euclid(size.cast_signed()));
            let element = index.map(|index| index + isize::from(is_fortran));
            let whole = whole(item.as_deref(), subject);
            let part = match (element, offset) {
                (Some(element), _) => format!("element {element} of {whole}"),
                (None, Some(offset)) if offset != 0 => format!("byte {offset} of {whole}"),
                _ => whole.clone(),
            };
            let deed = access.map(|access| reports.deed(access, step)).unwrap_or_default();
            let draft = Draft { item, element_size, whole, part, deed, is_fortran };
            let (message, help) = say(&draft);
            let thread = access.and_then(|access| access.thread.as_deref());
            Finding {
                class: class.into(),
                severity: if [LEAKED, super::lifetimes::POSSIBLY_LOST].contains(&class) {
                    "warning"
                } else {
                    "error"
                }
                .into(),
                message,
                variable: draft.item,
                offset,
                element,
                directive,
                access: access.and_then(|access| reports.place_of_access(access)),
                stack: Vec::new(),
                used: None,
                team: thread.map(|thread| thread.team),
                thread: thread.map(|thread| thread.thread),
                history: reports.history(subject),
                help,
                count: 1,
                occasion: reports.occasion,
                ..Finding::default()
            }
        });
    }

    /// Where the debug data has no type, the size of a scalar access stands for it.
    fn size_of_element(
        &self,
        subject: &Subject,
        step: Step,
        access: Option<&Access>,
        is_fortran: bool,
    ) -> Option<usize> {
        let variable = self.variable_of(subject.label.name);
        variable.and_then(|variable| self.element_size(variable, step)).or_else(|| {
            let scalar =
                access.filter(|access| matches!(access.what, Use::Value | Use::Write))?.span.len();
            let untyped = is_fortran || variable.is_none_or(|variable| variable.line == 0);
            (untyped && scalar <= 8 && subject.label.host.len() > scalar).then_some(scalar)
        })
    }

    fn deed(&self, access: &Access, step: Step) -> String {
        let who = match access.side {
            Side::Host => "the host",
            Side::Device if access.pc == 0 && access.thread.is_none() => {
                self.origin(step).map_or("a transfer", |origin| origin.what)
            }
            Side::Device => "a kernel",
        };
        format!("{who} {}", access.verb())
    }

    fn history(&self, Subject { history, allocated, .. }: &Subject) -> Vec<Note> {
        let (made, ended) =
            if *allocated { ("allocated", "freed") } else { ("mapped", "unmapped") };
        let before = [
            (made, Some(history.made)),
            ("last copied in", history.uploaded),
            ("not copied in again", history.idle_to),
        ];
        let after = [
            ("not copied back", history.idle_from),
            ("last copied back", history.downloaded),
            (ended, history.ended),
        ];
        let events = before
            .into_iter()
            .chain(history.kernels.map(|kernel| ("used by a kernel", kernel)))
            .chain(after);
        let mut notes = Vec::<(Vec<&str>, _)>::new();
        for (event, place) in
            events.filter_map(|(event, step)| Some((event, self.place_of(step?)?)))
        {
            match notes.iter_mut().find(|(_, known)| *known == place) {
                Some((events, _)) => events.push(event),
                None => notes.push((vec![event], place)),
            }
        }
        let listed = |events: Vec<&str>| match events.split_last() {
            Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
            _ => events.concat(),
        };
        notes.into_iter().map(|(events, place)| Note { event: listed(events), place }).collect()
    }
}

fn whole(item: Option<&str>, subject: &Subject) -> String {
    match (item, subject.label.host.len()) {
        (Some(item), _) => format!("`{item}`"),
        (None, size) if subject.allocated => {
            format!("a block of {size} bytes from omp_target_alloc")
        }
        (None, 0) => "memory".into(),
        (None, size) => format!("a variable of {size} bytes"),
    }
}
