//! What each class of finding says.

use super::draft::About;
use super::{LEAKED, Label, NameId, Reports, Step, Subject};
use crate::access::{Access, Side, Use};
use crate::ledger::History;
use crate::shadow::{Span, host};

const OUT_OF_SECTION: &str = "out-of-section";
const UNINITIALIZED: &str = "uninitialized-device-read";

impl Reports {
    /// `mapped`: a mapping of the same memory, which the pointer has bypassed.
    pub fn unmapped(
        &mut self,
        access: &Access,
        label: &Label,
        is_argument: bool,
        mapped: Option<&Subject>,
        step: Step,
    ) {
        let addr = access.span.start;
        let mut subject = mapped.cloned().unwrap_or_default();
        if mapped.is_none() || label.name != NameId::default() {
            subject.label = label.clone();
        }
        self.report(About::access("unmapped-host-pointer", access, addr, &subject, step), |draft| {
            let size = draft.element_size.filter(|_| label.host.contains(&label.base));
            let count = size.map_or("length".into(), |size| ((label.host.end - label.base) / size).to_string());
            let section = format!("{}[0:{count}]", draft.item.as_deref().unwrap_or("pointer"));
            let help = match mapped {
                Some(_) if is_argument => format!("a pointer is translated only if it points into a mapping: name the mapped section in a `map` clause here, or map `{section}`"),
                None if is_argument => format!("map what the pointer leads to: `map(tofrom: {section})`"),
                Some(mapped) if mapped.label.host.contains(&addr) => "this memory is mapped, but the pointer to it was copied as it is: attach it by mapping the section through that pointer, as in `map(to: s.pointer[0:length])`".into(),
                _ => "mapping a structure or an array of pointers does not map what they lead to: add that, as in `map(tofrom: s.pointer[0:length])`".into(),
            };
            (draft.sentence(" through a host pointer"), help)
        });
    }

    /// `names`: the kernel's arguments that are null.
    pub fn null_pointer(&mut self, access: &Access, names: &[NameId], step: Step) {
        let name = if let [only] = names { *only } else { NameId::default() };
        let subject = Subject { label: Label { name, ..Label::default() }, ..Subject::default() };
        self.report(About::access("null-pointer", access, access.span.start, &subject, step), |draft| {
            let message = match draft.item {
                Some(_) => draft.sentence(", a null pointer"),
                None => format!("{} address {:#x}, through a null pointer", draft.deed, access.span.start),
            };
            let help = "set the pointer before the construct, and map what it leads to: `map(tofrom: pointer[0:length])`. A `declare target` pointer is null on the device until that is done";
            (message, help.into())
        });
    }

    pub fn out_of_section(&mut self, access: &Access, addr: usize, subject: &Subject, step: Step) {
        let section = &subject.label.host;
        self.report(About::access(OUT_OF_SECTION, access, addr, subject, step), |draft| {
            let side = if addr.wrapping_sub(section.start).cast_signed() < 0 { "before the start" } else { "past the end" };
            let reminder = if draft.is_fortran { "" } else { "; a section is [first:length]" };
            let (held, help) = match subject.allocated {
                true => ("allocated", "allocate more, or correct the index; omp_target_alloc takes a size in bytes".into()),
                false => ("mapped", format!("widen {} to hold every element that is used, or correct the index{reminder}", draft.clause("map("))),
            };
            (draft.sentence(&format!(", {side} of the {} bytes that are {held}", section.len())), help)
        });
    }

    pub fn past_allocation(&mut self, label: &Label, step: Step, block: &Span, kind: &str) {
        let subject = Subject { label: label.clone(), ..Subject::default() };
        let about = About { addr: Some(block.end), ..About::whole(OUT_OF_SECTION, &subject, step) };
        self.report(about, |draft| {
            let (excess, size) = (label.host.end - block.end, block.len());
            let (whole, clause) = (&draft.whole, draft.clause("map("));
            (
                format!("{whole} runs {excess} bytes past the end of its {kind} of {size} bytes"),
                format!("shorten {clause}, or allocate more; a length counts elements, not bytes"),
            )
        });
    }

    pub fn uninitialized(&mut self, access: &Access, addr: usize, subject: &Subject, step: Step) {
        self.report(About::access(UNINITIALIZED, access, addr, subject, step), |draft| {
            let help = match subject.history.uploaded {
                _ if subject.allocated => {
                    "fill it first, with omp_target_memcpy or in a kernel".into()
                }
                Some(_) => format!(
                    "the last copy in brought no value for it: widen that, or add {}",
                    draft.directive("update to(")
                ),
                None => format!(
                    "use {} or {} where it is mapped; `alloc` and `from` copy nothing in",
                    draft.clause("map(to: "),
                    draft.clause("map(tofrom: ")
                ),
            };
            (draft.sentence(", which has no value on the device"), help)
        });
    }

    pub fn stale_device_read(
        &mut self,
        access: &Access,
        addr: usize,
        subject: &Subject,
        step: Step,
    ) {
        self.report(About::access("stale-device-read", access, addr, subject, step), |draft| {
            let why = match subject.history {
                History { made: Step::NONE, .. } => {
                    "a `declare target` variable is never copied unasked: "
                }
                History { idle_to: Some(_), .. } => {
                    "`to` copies nothing while a variable is mapped already: "
                }
                _ => "",
            };
            let help = format!(
                "{why}add {} before the kernel, or use {}",
                draft.directive("update to("),
                draft.clause("map(always, to: ")
            );
            (draft.sentence(", but the host has a newer value"), help)
        });
    }

    pub fn stale_host_read(&mut self, access: &Access, addr: usize, subject: &Subject) {
        let History { idle_from, kernels, made, .. } = subject.history;
        let step = idle_from.or(kernels[0]).unwrap_or(if made == Step::NONE {
            self.last_launch
        } else {
            made
        });
        self.report(About::access("stale-host-read", access, addr, subject, step), |draft| {
            let why = if idle_from.is_some() {
                "`from` copies nothing while a variable stays mapped: "
            } else {
                ""
            };
            let help = format!(
                "{why}add {} before the read, or use {}",
                draft.directive("update from("),
                draft.clause("map(always, from: ")
            );
            (
                draft.sentence(&format!(", but device {} has a newer value", subject.label.device)),
                help,
            )
        });
    }

    /// `cause` has one of the flags of spoilt host memory.
    pub fn lost(&mut self, access: &Access, addr: usize, subject: &Subject, cause: u8) {
        let History { ended, downloaded, made, .. } = subject.history;
        let step = if cause & host::LOST != 0 { ended } else { downloaded }.unwrap_or(made);
        let class = if subject.allocated { UNINITIALIZED } else { "results-lost-at-unmap" };
        self.report(About::access(class, access, addr, subject, step), |draft| {
            let (what, help) = match cause {
                _ if subject.allocated => (
                    ", copied to it before anything had written it",
                    "write it on the device first, or copy less".into(),
                ),
                _ if cause & host::LOST != 0 => (
                    ", whose newer value was unmapped without being copied back",
                    format!(
                        "use {} or {} where the mapping ends",
                        draft.clause("map(from: "),
                        draft.clause("map(tofrom: ")
                    ),
                ),
                _ if cause & host::UNDONE != 0 => (
                    ", where the device's older value was copied over what the host had written",
                    format!(
                        "add {} after the host's write, or do not copy it back: {}",
                        draft.directive("update to("),
                        draft.clause("map(to: ")
                    ),
                ),
                _ => (
                    ", which was overwritten with device memory that nothing had written",
                    format!(
                        "use {}, or copy back only the section that the kernel writes",
                        draft.clause("map(tofrom: ")
                    ),
                ),
            };
            (draft.sentence(what), help)
        });
    }

    pub fn use_after_free(&mut self, access: &Access, addr: usize, subject: &Subject, step: Step) {
        self.report(About::access("device-use-after-free", access, addr, subject, step), |draft| match subject.allocated {
            true => (draft.sentence(" after it was freed"), "call omp_target_free after the last use".into()),
            false => (
                draft.sentence(" after it was unmapped"),
                format!("keep it mapped while a pointer to its copy is in use, or map it again here: {}", draft.clause("map(to: ")),
            ),
        });
    }

    pub fn host_dereferences(&mut self, access: &Access, addr: usize, subject: &Subject) {
        let about = About::access(
            "host-dereferences-device-pointer",
            access,
            addr,
            subject,
            subject.history.made,
        );
        self.report(about, |draft| {
            let help = match subject.allocated {
                true => "copy with omp_target_memcpy, or make the access in a `target` with `is_device_ptr`",
                false => "an address from `use_device_ptr`, `use_device_addr` or omp_get_mapped_ptr is for kernels only: use the host's own pointer here",
            };
            (draft.sentence(", which is device memory"), help.into())
        });
    }

    pub fn freed_while_mapped(&mut self, pc: usize, subject: &Subject) {
        let call = Access::new(Side::Host, Use::Copy, subject.label.host.clone(), pc);
        let about = About::whole("host-freed-while-mapped", subject, subject.history.made);
        self.report(About { access: Some(&call), ..about }, |draft| {
            let help = format!(
                "free it after its region has ended, or after {}",
                draft.directive("exit data map(delete: ")
            );
            (format!("the host frees {} while it is mapped", draft.whole), help)
        });
    }

    pub fn leaked(&mut self, label: &Label, history: &History) {
        self.next_occasion();
        let subject = Subject { label: label.clone(), ..Subject::default() };
        self.report(About::whole(LEAKED, &subject, history.made), |draft| {
            let (whole, exit) = (&draft.whole, draft.directive("exit data map(release: "));
            (
                format!("{whole} is still mapped on device {} when the program ends", label.device),
                format!("match each `enter data` with a {exit}, or end them all with `delete`"),
            )
        });
    }
}
