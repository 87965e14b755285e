//! What each class of finding says.

use lighter_symbols::descriptor::Descriptor;

use super::draft::About;
use super::lifetimes::POSSIBLY_LOST;
use super::{Class, LEAKED, Label, NameId, Reports, StackId, Step, Subject};
use crate::access::{Access, Side, Use};
use crate::ledger::History;
use crate::shadow::{self, Span, host};

pub(super) const OUT_OF_SECTION: Class = "out-of-section";
pub(super) const UNINITIALIZED: Class = "uninitialized-device-read";
pub(super) const STALE_DEVICE_READ: Class = "stale-device-read";
const ALLOCATION_LEAKED: Class = "allocation-leaked";
pub(super) const MISCOMPILED: Class = "miscompiled-clause";

const IF_MEANT: &str = "If the old value is the one that is wanted, suppress this finding";

/// A warning does not fail a run.
pub(super) fn severity(class: Class) -> &'static str {
    let is_warning = matches!(class, LEAKED | ALLOCATION_LEAKED | MISCOMPILED | POSSIBLY_LOST);
    if is_warning { "warning" } else { "error" }
}

/// How a kernel has come by a host pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Via {
    /// It is one of its own variables, which the label names.
    Argument,
    /// It lies in mapped memory, where the label names it.
    Member,
    Unknown,
}

impl Reports {
    /// `mapped`: a mapping of the same memory, which the pointer has bypassed.
    pub fn unmapped(
        &mut self,
        access: &Access,
        label: &Label,
        via: Via,
        mapped: Option<&Subject>,
        step: Step,
    ) {
        let addr = access.span.start;
        let mut subject = mapped.cloned().unwrap_or_default();
        if mapped.is_none() || label.name != NameId::default() {
            subject.label = label.clone();
        }
        self.report(About::access("unmapped-host-pointer", access, addr, &subject, step), |draft| {
            let bytes = label.host.contains(&label.base).then(|| label.host.end - label.base);
            let section = match draft.item.as_deref().filter(|_| via != Via::Unknown) {
                Some(pointer) => draft.target_of(pointer, bytes, draft.stride),
                None if via == Via::Argument => draft.target_of("pointer", bytes, draft.stride),
                None => draft.target_of(if draft.is_fortran { "s%component" } else { "s.pointer" }, None, None),
            };
            let holders = if draft.is_fortran { "a derived type does not map what its pointers" } else { "a structure or an array of pointers does not map what they" };
            let help = match mapped {
                Some(_) if via == Via::Argument => format!("a pointer is translated only if it points into a mapping: name the mapped section in a `map` clause here, or map `{section}`"),
                None if via == Via::Argument => format!("map what the pointer leads to: `map(tofrom: {section})`"),
                Some(mapped) if mapped.label.host.contains(&addr) => format!("this memory is mapped, but the pointer to it was copied as it is: attach it by mapping the section through that pointer, as in `map(to: {section})`"),
                _ => format!("mapping {holders} lead to: add that, as in `map(tofrom: {section})`"),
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
            let section = draft.target_of(draft.item.as_deref().unwrap_or("pointer"), None, None);
            let help = match draft.is_fortran {
                true => format!("allocate or associate it before the construct, and map it after that: `map(tofrom: {section})`. A `declare target` array has no data on the device until that is done"),
                false => format!("set the pointer before the construct, and map what it leads to: `map(tofrom: {section})`. A `declare target` pointer is null on the device until that is done"),
            };
            (message, help)
        });
    }

    pub fn out_of_section(&mut self, access: &Access, addr: usize, subject: &Subject, step: Step) {
        let section = &subject.label.host;
        self.report(About::access(OUT_OF_SECTION, access, addr, subject, step), |draft| {
            let side = if addr.wrapping_sub(section.start).cast_signed() < 0 { "before the start" } else { "past the end" };
            let reminder = if draft.is_fortran { "" } else { "; a section is [first:length]" };
            let (held, help) = match subject.allocated {
                true => ("allocated", "allocate more, or correct the index; omp_target_alloc takes a size in bytes".into()),
                false if subject.label.member_at(addr).is_none() && subject.label.has_members() => ("mapped", format!("map it together with the other members, as in {}, or correct the index", draft.clause("map("))),
                false if draft.is_whole_variable() => ("mapped", format!("all of {} is mapped: correct the index, or make the array larger", draft.whole)),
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
            let reminder =
                if draft.is_fortran { "" } else { "; a length counts elements, not bytes" };
            (
                format!("{whole} runs {excess} bytes past the end of its {kind} of {size} bytes"),
                format!("shorten {clause}, or allocate more{reminder}"),
            )
        });
    }

    pub fn uninitialized(&mut self, access: &Access, addr: usize, subject: &Subject, step: Step) {
        self.report(About::access(UNINITIALIZED, access, addr, subject, step), |draft| {
            let (label, History { spoilt, host_wrote, downloaded, .. }) = (&subject.label, subject.history);
            let left_out = draft.element.as_ref().filter(|_| label.has_members() && label.member_at(addr).is_none());
            let help = match subject.history.uploaded {
                _ if let Some(member) = left_out => {
                    let bytes = label.pointee.map(usize::from);
                    let item = member.leads_to.map(|stride| draft.target_of(&member.path, bytes, Some(stride)));
                    let item = item.as_ref().unwrap_or(&member.member);
                    format!("no clause names it: add `map(to: {item})` where the other members are mapped")
                }
                _ if subject.allocated => {
                    "fill it first, with omp_target_memcpy or in a kernel".into()
                }
                None if spoilt & host::LOST != 0 => format!(
                    "an earlier kernel's value was dropped when its mapping ended: keep it mapped, with {} in a data region around both kernels",
                    draft.clause("map(alloc: ")
                ),
                _ if spoilt & host::JUNK != 0 && host_wrote && downloaded.is_some() => format!(
                    "the last copy back went over what the host had written: turn it into {}",
                    draft.directive("update to(")
                ),
                None if host_wrote => format!(
                    "the host has written it since it was mapped: add {} before the kernel",
                    draft.at_kernel().directive("update to(")
                ),
                Some(_) => format!(
                    "the last copy in brought no value for it: widen that, or add {}",
                    draft.at_kernel().directive("update to(")
                ),
                None => format!(
                    "where it is mapped, use {} in place of `alloc`, or {} in place of `from`; those copy nothing in",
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
        self.report(About::access(STALE_DEVICE_READ, access, addr, subject, step), |draft| {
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
                draft.at_kernel().directive("update to("),
                draft.at_kernel().clause("map(always, to: ")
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
            // Which of several kernels has written this element is not known.
            let other = match idle_from.is_some() || kernels[2].is_none() {
                true => format!(
                    ", or use {} on the kernel that writes it",
                    draft.clause("map(always, from: ")
                ),
                false => String::new(),
            };
            let help =
                format!("{why}add {} before the read{other}", draft.directive("update from("));
            (
                draft.sentence(&format!(", but device {} has a newer value", subject.label.device)),
                help,
            )
        });
    }

    /// `cause` has one of the flags of spoilt host memory.
    pub fn lost(&mut self, access: &Access, addr: usize, subject: &Subject, cause: u8) {
        let History { ended, downloaded, made, uploaded, closed_with_to, .. } = subject.history;
        let step = if cause & host::LOST != 0 { ended } else { downloaded }.unwrap_or(made);
        let class = if subject.allocated { UNINITIALIZED } else { "results-lost-at-unmap" };
        let about = About::access(class, access, addr, subject, step);
        // A region's `to` must stay, and `exit data` can have none.
        let has_to = closed_with_to == Some(step) || self.is_target(step) && uploaded.is_some();
        let mended = if has_to { "map(tofrom: " } else { "map(from: " };
        self.report(About { maker: self.last_launch, ..about }, |draft| {
            let (what, help) = match cause {
                _ if subject.allocated => (
                    ", copied to it before anything had written it",
                    "write it on the device first, or copy less".into(),
                ),
                _ if cause & host::LOST != 0 => (
                    ", whose newer value was unmapped without being copied back",
                    format!("use {} where the mapping ends. {IF_MEANT}", draft.clause(mended)),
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
                format!("keep it mapped while a pointer to its copy is in use, or map it again here: {}", draft.at_kernel().clause("map(to: ")),
            ),
        });
    }

    pub fn host_dereferences(&mut self, access: &Access, addr: usize, subject: &Subject) {
        // After `use_device_addr`, flang's own code takes an array's bounds from the device.
        if access.what != Use::Write
            && Descriptor::around(access.span.start, shadow::word).is_some()
        {
            return;
        }
        let about = About::access(
            "host-dereferences-device-pointer",
            access,
            addr,
            subject,
            subject.history.made,
        );
        self.report(about, |draft| {
            let help = match subject.allocated {
                true if draft.is_fortran => "copy with omp_target_memcpy, or make the access in a `target` with `has_device_addr`",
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
                "{} it after its region has ended, or after {}",
                if draft.is_fortran { "deallocate" } else { "free" },
                draft.directive("exit data map(delete: ")
            );
            (format!("the host frees {} while it is mapped", draft.whole), help)
        });
    }

    pub fn leaked(&mut self, label: &Label, history: &History) {
        self.next_occasion();
        let subject = Subject { label: label.clone(), ..Subject::default() };
        let about = About::whole(LEAKED, &subject, history.made);
        self.report(About { stack: Some(history.stack), ..about }, |draft| {
            let (whole, exit) = (&draft.whole, draft.directive("exit data map(release: "));
            (
                format!("{whole} is still mapped on device {} when the program ends", label.device),
                format!("match each `enter data` with a {exit}, or end them all with `delete`"),
            )
        });
    }

    /// `stack` has the calls that led to `made`.
    pub fn allocation_leaked(&mut self, block: &Span, made: Step, stack: StackId) {
        if self.origin(made).is_none_or(|origin| origin.what != "omp_target_alloc") {
            return;
        }
        self.next_occasion();
        let label = Label { host: block.clone(), ..Label::default() };
        let subject = Subject { label, allocated: true, ..Subject::default() };
        let about = About::whole(ALLOCATION_LEAKED, &subject, made);
        self.report(About { stack: Some(stack), ..about }, |draft| {
            let help = "keep the address that omp_target_alloc returns, and give it to omp_target_free after the last use";
            (format!("{} has not been freed when the program ends", draft.whole), help.into())
        });
    }
}
