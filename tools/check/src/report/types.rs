//! The types of the variables that clauses name.

use std::cell::RefCell;
use std::sync::Arc;

use lighter_symbols::descriptor::Descriptor;
use lighter_symbols::element::{Base, Element, Known};
use lighter_symbols::item::{self, Part};
use lighter_symbols::types::Kind;
use lighter_symbols::{Declaration, Declarations};
use rustc_hash::FxHashMap;

use super::{Label, NameId, Reports, Step, Variable};
use crate::access::Access;
use crate::shadow::Span;

/// What a mapping holds, where its name and type do not tell.
pub enum Layout {
    /// The elements of this Fortran array.
    Elements(Descriptor),
    /// The descriptor of one.
    Descriptor,
    /// The span of a structure from one mapped member to another. The compiler names only those.
    Members(Vec<(Span, NameId)>),
}

impl Label {
    /// The list item that has mapped `addr`, among the members of a structure.
    pub fn member_at(&self, addr: usize) -> Option<NameId> {
        let Layout::Members(members) = self.layout.as_deref()? else { return None };
        members.iter().find(|(span, _)| span.contains(&addr)).map(|&(_, name)| name)
    }

    pub fn has_members(&self) -> bool {
        matches!(self.layout.as_deref(), Some(Layout::Members(_)))
    }

    pub fn is_descriptor(&self) -> bool {
        matches!(self.layout.as_deref(), Some(Layout::Descriptor))
    }
}

/// What has been looked up.
#[derive(Default)]
pub struct Types {
    /// By name, and whether the structure is meant of which that is a member.
    bases: RefCell<FxHashMap<(NameId, bool), Option<Base>>>,
    /// The declared size of each array, by its name and the address of its unit's declarations.
    sizes: RefCell<FxHashMap<(NameId, usize), Option<usize>>>,
    /// The first of `cells[0].p`, `cells[1].p` and so on, by the array and the member.
    firsts: FxHashMap<(NameId, String), NameId>,
    /// That first name, for each of them.
    kin: FxHashMap<NameId, NameId>,
    /// The first name that was written so. Each procedure that is given an array declares it anew.
    namesakes: RefCell<FxHashMap<String, NameId>>,
}

impl Types {
    /// Another object may declare what was not found.
    pub fn forget(&mut self) {
        self.bases.get_mut().clear();
        self.sizes.get_mut().clear();
    }
}

/// The base of an item, if `declared` fits its first name, or is the member of `this` that follows.
fn base_by(parts: &[Part<'_>], declared: &Declaration) -> Option<Base> {
    match &declared.owner {
        Some(owner) => Base::of(parts, owner.clone()).filter(|_| parts[0].name == "this"),
        None => Base::of(parts, declared.of.clone()),
    }
}

impl Reports {
    /// One name for the same member of all elements of an array, and for items that read alike.
    pub(super) fn first_of_kin(&self, name: NameId) -> NameId {
        let name = self.types.kin.get(&name).copied().unwrap_or(name);
        let Some(Variable { expression, .. }) = self.variable_of(name) else { return name };
        *self.types.namesakes.borrow_mut().entry(expression.clone()).or_insert(name)
    }

    /// What the unit declares that holds a step's code.
    pub(super) fn declarations_near(&self, step: Step) -> Option<Arc<Declarations>> {
        let pc = self.caller(step);
        self.object_at(pc)?.declarations_at(pc)
    }

    fn all_declarations(&self) -> impl Iterator<Item = Arc<Declarations>> {
        self.objects.iter().flat_map(|object| object.declarations())
    }

    /// What the base address of an item belongs to. `step` is one that uses the name.
    pub(super) fn base(&self, name: NameId, is_member: bool, step: Step) -> Option<Base> {
        let find = || self.find_base(self.variable_of(name)?, is_member, step);
        self.types.bases.borrow_mut().entry((name, is_member)).or_insert_with(find).clone()
    }

    fn find_base(&self, variable: &Variable, is_member: bool, step: Step) -> Option<Base> {
        let parts = item::parts(&variable.expression)?;
        let name = parts.iter().map(|part| part.name).find(|&name| name != "this")?;
        let wanted = &parts[..parts.len() - usize::from(is_member && parts.len() > 1)];
        let exact = |unit: Arc<Declarations>| {
            let is_it =
                |it: &&Declaration| it.line == variable.line || variable.line == 0 && it.is_static;
            unit.named(name).iter().filter(is_it).find_map(|it| base_by(wanted, it))
        };
        // The line that comes with a member may be its own or the directive's.
        let latest = |unit: Arc<Declarations>| {
            let limit = self.place_of(step)?.line?;
            let fitting = unit.named(name).iter().filter_map(|it| {
                Base::of(&parts, it.of.clone()).filter(|_| it.owner.is_none())?;
                Some((it.line <= limit, it.line, base_by(wanted, it)?))
            });
            Some(fitting.max_by_key(|&(is_before, line, _)| (is_before, line))?.2)
        };
        let near = self.declarations_near(step);
        (near.clone().and_then(exact))
            .or_else(|| near.clone().filter(|_| parts.len() > 1).and_then(latest))
            .or_else(|| self.all_declarations().find_map(exact))
    }

    /// What the source calls the byte at `addr`.
    pub(super) fn element(&self, label: &Label, addr: usize, step: Step) -> Option<Element> {
        let descriptor = match label.layout.as_deref() {
            Some(Layout::Descriptor) => return None,
            Some(Layout::Elements(descriptor)) => Some(descriptor),
            _ => None,
        };
        let last = item::parts(&self.variable_of(label.name)?.expression)?.pop()?;
        let size = last.subscripts.is_empty().then(|| label.host.len());
        let base = self.base(label.name, label.has_members(), step)?;
        Some(base.element(addr.wrapping_sub(label.base).cast_signed(), Known { descriptor, size }))
    }

    /// The name of the pointer or the descriptor that lies at `addr`.
    pub fn pointer_in(&mut self, label: &Label, addr: usize, step: Step) -> Option<NameId> {
        if label.is_descriptor() {
            return self.variable_of(label.name).map(|_| label.name);
        }
        let element =
            self.element(label, addr, step).filter(|element| element.leads_to.is_some())?;
        let name = self.variable(element.path, self.variable_of(label.name)?.line);
        let first = *self.types.firsts.entry((label.name, element.members)).or_insert(name);
        self.types.kin.insert(name, first);
        Some(name)
    }

    /// Whether an access is to a variable that is declared `volatile`.
    pub fn is_volatile(&self, access: &Access) -> bool {
        let known = self.object_at(access.pc).zip(access.registers());
        known.is_some_and(|(object, registers)| object.is_volatile(access.span.start, registers))
    }

    /// The size of the elements of an array, if they are numbers.
    pub fn number_size(&self, name: NameId, step: Step) -> Option<usize> {
        let element = self.base(name, false, step)?.element(0, Known::default());
        element
            .in_array
            .filter(|_| element.is_number && element.members.is_empty())
            .map(|(_, size)| size)
    }

    /// The declared size of the C array that `step` maps a section of, as in `a[1:n]`.
    pub fn array_size(&self, name: NameId, step: Step) -> Option<usize> {
        let Variable { expression, line } = self.variable_of(name)?;
        let (array, _) =
            expression.split_once('[').filter(|(_, rest)| !rest.contains(['[', '.', '>']))?;
        let size =
            |it: &Declaration| matches!(it.of.kind(), Kind::Array(_)).then(|| it.of.size())?;
        // A template has a variable for each instance.
        let unit = self.declarations_near(step)?;
        // Each region that uses it has a reference of the same name and line.
        let is_it =
            |it: &&Declaration| it.line == *line && !matches!(it.of.kind(), Kind::Reference(_));
        let sizes = unit.named(array).iter().filter(is_it).map(size);
        let largest = || sizes.reduce(|one, other| Some(one?.max(other?)))?;
        let key = (name, Arc::as_ptr(&unit) as usize);
        *self.types.sizes.borrow_mut().entry(key).or_insert_with(largest)
    }
}
