//! What all findings have in common: the variable, the element, the places and the history.

use lighter_symbols::element::Element;

use super::wording::{self, OUT_OF_SECTION, STALE_DEVICE_READ, UNINITIALIZED};
use super::{Class, Finding, Key, NameId, Note, Reports, StackId, Step, Subject};
use crate::access::{Access, Side, Use};

/// A finding's facts.
pub struct About<'a> {
    pub class: Class,
    pub step: Step,
    pub subject: &'a Subject,
    pub access: Option<&'a Access>,
    /// The address of the byte in question, in the subject's terms.
    pub addr: Option<usize>,
    /// The construct of the kernel or routine that makes the access.
    pub maker: Step,
    /// The calls that led to the step, if it has been reached again since.
    pub stack: Option<StackId>,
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
        Self { class, step, subject, access: None, addr: None, maker: step, stack: None }
    }
}

/// The words for them.
#[derive(Clone)]
pub struct Draft {
    /// The list item as it was written.
    pub item: Option<String>,
    /// The size of what one subscript of it names.
    pub stride: Option<usize>,
    /// What is at the address.
    pub element: Option<Element>,
    /// An item for the same memory, in the names that the kernel's function has.
    pub item_at_kernel: Option<String>,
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

    /// The same words, for what is to be written at the kernel.
    pub fn at_kernel(&self) -> Self {
        Self { item: self.item_at_kernel.clone().or(self.item.clone()), ..self.clone() }
    }

    /// An item for so many `bytes` that `pointer` leads to. Fortran's pointers know their bounds.
    pub fn target_of(&self, pointer: &str, bytes: Option<usize>, stride: Option<usize>) -> String {
        let length = bytes.zip(stride).map(|(bytes, stride)| (bytes / stride).to_string());
        match self.is_fortran {
            true => pointer.into(),
            false => format!("{pointer}[0:{}]", length.as_deref().unwrap_or("length")),
        }
    }

    /// Whether the item is no section, so that it cannot be widened.
    pub fn is_whole_variable(&self) -> bool {
        self.item.as_ref().is_some_and(|item| !item.ends_with([']', ')']))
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
        self.found(self.cause(&about), |reports| {
            let About { class, step, subject, access, maker, stack, .. } = about;
            let directive = reports.place_of(step);
            let is_fortran = reports.is_fortran(step, directive.as_ref());
            let (draft, offset, element) = reports.draft(&about, is_fortran);
            let (message, help) = say(&draft);
            let thread = access.and_then(|access| access.thread.as_deref());
            let calls = access.map(|access| reports.calls_to_access(access, maker));
            Finding {
                class: class.into(),
                severity: wording::severity(class).into(),
                message,
                variable: draft.item,
                offset,
                element,
                directive,
                function: reports.function_of(step),
                access: access.and_then(|access| reports.place_of_access(access)),
                stack: calls.filter(|calls| !calls.is_empty()).unwrap_or_else(|| {
                    reports.calls_to_step(step, stack.unwrap_or(reports.stack_of(step)))
                }),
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

    /// A clause that maps too little, or a copy that is missing, is one finding for all the kernels
    /// that suffer from it. Other findings are told apart by their own directive.
    fn cause(&self, about: &About<'_>) -> Key {
        let Subject { label, history, .. } = about.subject;
        let name = about.addr.and_then(|addr| label.member_at(addr)).unwrap_or(label.name);
        let step = match about.class {
            _ if name == NameId::default() || history.made == Step::NONE => about.step,
            OUT_OF_SECTION => history.made,
            UNINITIALIZED | STALE_DEVICE_READ => history.uploaded.unwrap_or(history.made),
            _ => about.step,
        };
        // A buffer whose update is missing has no value at first, and an old one after that.
        let class = if about.class == UNINITIALIZED { STALE_DEVICE_READ } else { about.class };
        (class, self.first_copy(step), self.first_of_kin(name))
    }

    /// With the byte's distance from the start of its array, and the flat number of its element.
    fn draft(&self, about: &About<'_>, is_fortran: bool) -> (Draft, Option<isize>, Option<isize>) {
        let &About { step, subject, access, addr, maker, .. } = about;
        let label = &subject.label;
        let named_at = if subject.history.made == Step::NONE || subject.allocated {
            step
        } else {
            subject.history.made
        };
        let element = addr.and_then(|addr| self.element(label, addr, named_at));
        let item = self.item(subject, addr, element.as_ref());
        let (offset, size) = match &element {
            Some(element) => element.in_array.unzip(),
            None => (None, size_of_access(subject, access)),
        };
        let offset = offset.or(addr.map(|addr| addr.wrapping_sub(label.base).cast_signed()));
        // The first byte that differs may lie anywhere in a scalar.
        let scalar = access.filter(|it| it.what == Use::Value).map_or(1, |it| it.span.len());
        let offset = offset.map(|offset| offset & -(1 << scalar.min(size.unwrap_or(8)).ilog2()));
        let index = offset.zip(size).map(|(offset, size)| offset.div_euclid(size.cast_signed()));
        let index = index.map(|index| index + isize::from(is_fortran));
        let whole = whole(item.as_deref(), subject);
        let is_spelt = |it: &&Element| {
            !it.members.is_empty() || it.rank.is_some_and(|rank| rank + usize::from(is_fortran) > 1)
        };
        let part = match (element.as_ref().filter(is_spelt), index, offset) {
            _ if label.is_descriptor() => format!("the descriptor of {whole}"),
            (Some(element), ..) => format!("`{}`", element.path),
            (None, Some(index), _) => format!("element {index} of {whole}"),
            (None, None, Some(offset)) if offset != 0 => format!("byte {offset} of {whole}"),
            _ => whole.clone(),
        };
        let draft = Draft {
            item,
            stride: self.base(label.name, false, named_at).and_then(|base| base.stride()).or(size),
            element,
            item_at_kernel: self.item_at_kernel(label, maker),
            whole,
            part,
            deed: access.map(|access| self.deed(access, step)).unwrap_or_default(),
            is_fortran,
        };
        (draft, offset, index)
    }

    /// The list item that has mapped `addr`. Between the mapped members of a structure, it is the
    /// one that would have.
    fn item(&self, subject: &Subject, addr: Option<usize>, at: Option<&Element>) -> Option<String> {
        let label = &subject.label;
        let written = |name| self.variable_of(name).map(|variable| variable.expression.clone());
        let left_out = at.filter(|at| label.has_members() && !at.members.is_empty());
        let member = addr.and_then(|addr| written(label.member_at(addr)?));
        member.or(left_out.map(|at| at.member.clone())).or_else(|| written(label.name))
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
                Some((events, _)) if events.contains(&event) => {}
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

/// Where the debug data has no type, the size of a scalar access stands for that of an element.
fn size_of_access(subject: &Subject, access: Option<&Access>) -> Option<usize> {
    let scalar = access.filter(|access| matches!(access.what, Use::Value | Use::Write))?.span.len();
    let is_array = subject.label.host.len() > scalar && !subject.label.is_descriptor();
    (scalar <= 8 && is_array).then_some(scalar)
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
