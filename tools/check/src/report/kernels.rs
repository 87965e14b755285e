//! What each `target` construct calls its kernel and that kernel's variables.

use lighter_core::{Entry, MapType};
use lighter_symbols::element::{Element, Known};
use lighter_symbols::names::Region;
use lighter_symbols::types::Kind;
use lighter_symbols::{Declaration, item, parameters};
use lighter_tool_api::source as token;
use rustc_hash::FxHashMap;

use super::{Label, NameId, Reports, Step, source};
use crate::shadow;

/// The most entries by which flang's name for a descriptor precedes the entry of its data.
const SPELT_WITHIN: usize = 8;
/// The bytes of a structure that are searched for a pointer.
const SEARCHED: usize = 16 << 10;

#[derive(Default)]
pub struct Kernels {
    by_step: FxHashMap<Step, Kernel>,
    firsts: FxHashMap<String, Step>,
}

struct Kernel {
    symbol: String,
    /// The first step that launched it.
    first: Step,
    /// A name for each argument, if it is flang's.
    parameters: Vec<Option<NameId>>,
    /// Those of its last launch.
    arguments: Vec<Argument>,
}

/// Host memory under the name that a kernel has for it.
#[derive(Clone, Copy)]
pub struct Argument {
    pub name: NameId,
    pub base: usize,
    pub begin: usize,
}

impl Reports {
    /// The name that spells the data of `entry`, which may be that of one of `others`.
    pub fn spelling(&mut self, entry: &Entry, others: &[Entry]) -> Option<NameId> {
        self.name(entry.name, &|_| ()).or_else(|| {
            // SAFETY: the runtime has just given the entries.
            self.name(unsafe { token::spelling(entry, others) }?, &|_| ())
        })
    }

    /// Notes a launch. `is_descriptor` tells whether an entry holds one and nothing else.
    pub fn launching(
        &mut self,
        step: Step,
        symbol: &str,
        entries: &[Entry],
        is_descriptor: impl Fn(&Entry) -> bool,
    ) -> &[Argument] {
        let mut kernel = self.kernels.by_step.remove(&step).unwrap_or_else(|| Kernel {
            symbol: symbol.into(),
            first: *self.kernels.firsts.entry(symbol.into()).or_insert(step),
            parameters: self.unspelt_names(symbol, entries),
            arguments: Vec::new(),
        });
        kernel.arguments.clear();
        let (mut parameters, mut current) = (kernel.parameters.iter(), None);
        for (index, entry) in entries.iter().enumerate() {
            let is_parameter = entry.map.contains(MapType::TARGET_PARAM);
            if is_parameter {
                current = parameters.next().and_then(|&name| Some((entry, name?)));
            }
            let is_data = |of: &Entry| {
                entry.map.contains(MapType::PTR_AND_OBJ)
                    && entry.base == of.begin
                    && is_descriptor(of)
            };
            let unspelt = current.filter(|&(of, _)| is_parameter || is_data(of));
            let earlier = &entries[index.saturating_sub(SPELT_WITHIN)..index];
            let name = self.spelling(entry, earlier).or(unspelt.map(|(_, name)| name));
            let name = name.filter(|_| !entry.map.intersects(MapType::LITERAL | MapType::PRIVATE));
            let (base, begin) = (entry.base.0, entry.begin.0);
            kernel.arguments.extend(name.map(|name| Argument { name, base, begin }));
        }
        &self.kernels.by_step.entry(step).or_insert(kernel).arguments
    }

    fn unspelt_names(&mut self, symbol: &str, entries: &[Entry]) -> Vec<Option<NameId>> {
        // SAFETY: the runtime has just given the entries.
        if !entries.iter().any(|entry| unsafe { token::is_unspelt(entry.name) }) {
            return Vec::new();
        }
        let parameters = self.parameters(symbol, entries).into_iter();
        let found = parameters.map(|(entry, declared)| {
            declared.map(|it| (it.name, it.line)).or_else(|| source::name_at_declaration(&entry))
        });
        found.map(|it| it.map(|(name, line)| self.variable(name, line))).collect()
    }

    /// The entries that are a kernel's arguments, each with its variable if that is known.
    pub(super) fn parameters(
        &self,
        symbol: &str,
        entries: &[Entry],
    ) -> Vec<(Entry, Option<Declaration>)> {
        let declared = self.objects.iter().rev().find_map(|image| image.parameters(symbol));
        parameters::paired(&declared.unwrap_or_default(), entries)
    }

    /// The symbol of a construct's kernel, once that has been launched.
    pub(super) fn kernel_symbol(&self, step: Step) -> Option<&str> {
        Some(&self.kernels.by_step.get(&step)?.symbol)
    }

    /// One step for all that launch the same kernel. flang's launches have no place of their own, so
    /// each copy of one that is inlined is a step.
    pub(super) fn first_copy(&self, step: Step) -> Step {
        self.kernels.by_step.get(&step).map_or(step, |kernel| kernel.first)
    }

    pub(super) fn line_in_symbol(&self, step: Step) -> Option<u32> {
        Region::of(self.kernel_symbol(step)?).map(|region| region.line)
    }

    /// A list item for the same memory that compiles beside the kernel, if the label's may not.
    pub(super) fn item_at_kernel(&self, label: &Label, kernel: Step) -> Option<String> {
        let arguments =
            &self.kernels.by_step.get(&kernel).filter(|_| !label.has_members())?.arguments;
        let there = self.variable_of(label.name)?;
        let written = item::parts(&there.expression)?;
        if let Some(member) = arguments.iter().find_map(|it| self.member_to(label, it, kernel)) {
            let path = member.path.replace("[0].", "->");
            return match member.leads_to {
                _ if path == written.last()?.path => None,
                Some(stride) if !self.declared_in_fortran(label.name, kernel) => {
                    section(&path, label, label.base, stride)
                }
                _ => Some(path),
            };
        }
        let is_it = |it: &&Argument| label.host.contains(&it.begin) || it.base == label.base;
        let argument = arguments.iter().find(is_it)?;
        let here = self.variable_of(argument.name)?;
        let is_same = item::parts(&here.expression)?[0].name == written[0].name;
        if is_same && (here.line == there.line || there.line == 0) {
            return None;
        }
        let base = self.base(argument.name, false, kernel)?;
        let is_pointer = matches!(base.of.kind(), Kind::Pointer(_)) && !base.of.is_fortran();
        match is_pointer && base.path == here.expression {
            true => section(&base.path, label, argument.base, base.stride()?),
            false => Some(here.expression.clone()),
        }
    }

    fn declared_in_fortran(&self, name: NameId, step: Step) -> bool {
        self.base(name, false, step).is_some_and(|base| base.of.is_fortran())
    }

    /// The pointer or the allocatable in a kernel's structure that leads to the label's memory.
    fn member_to(&self, label: &Label, argument: &Argument, kernel: Step) -> Option<Element> {
        let base = self.base(argument.name, false, kernel)?;
        let size = base.stride().or(base.of.size())?.min(SEARCHED);
        let leads_there =
            |&offset: &usize| shadow::word(argument.base + offset) == Some(label.base);
        let offsets = (0..size).step_by(size_of::<usize>()).filter(leads_there);
        let mut members =
            offsets.map(|offset| base.element(offset.cast_signed(), Known::default()));
        members.find(|member| member.leads_to.is_some() && !member.members.is_empty())
    }
}

/// The label's memory as a section of a C pointer whose value is `base`.
fn section(pointer: &str, label: &Label, base: usize, stride: usize) -> Option<String> {
    let start = label.host.start.max(base);
    let (first, length) = ((start - base) / stride, label.host.end.checked_sub(start)? / stride);
    Some(format!("{pointer}[{first}:{length}]"))
}
