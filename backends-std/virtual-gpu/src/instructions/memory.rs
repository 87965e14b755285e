//! Loads, stores and fences.

use std::sync::atomic::{self, Ordering};

use lighter_device_api::accesses::Purpose;

use super::lanewise::Shared;
use super::require;
use crate::lower::{Lowering, Operand, Refusal, Result};
use crate::machine::{Address, Located, Machine, Scalar, Site, Source, Target, Window, lanes_in};
use crate::memory::WIDEST_ACCESS;
use crate::ops::{Next, Op};
use crate::ptx::{Space, Type};

pub const SCOPES: [&str; 4] = ["cta", "cluster", "gpu", "sys"];
/// Modifiers that only say how to cache the bytes, as do those that start with `L1::` and `L2::`.
const CACHE_HINTS: [&str; 9] = ["nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak"];

/// The access of the instruction at hand, whose memory operand is at `index`.
pub fn site(
    at: &mut Lowering<'_>,
    index: usize,
    size: usize,
    purpose: Purpose,
    writes: bool,
) -> Result<Site> {
    require(size.is_power_of_two() && size <= WIDEST_ACCESS)?;
    let (operand, space) = (at.operand(index)?, at.take(Space::named));
    let is_hint = |name: &str| {
        CACHE_HINTS.contains(&name) || name.starts_with("L1::") || name.starts_with("L2::")
    };
    while at.take(|name| is_hint(name).then_some(())).is_some() {}
    let is_partial = size == 4 && !purpose.is_store() && at.is_partial(operand);
    let purpose = if is_partial { Purpose::Part } else { purpose };
    let (address, line) = (at.address(operand, space)?, at.line);
    let site = Site { address, size: size as u32, purpose, writes, entry: line as u8, line };
    if is_partial && let Some(exact) = at.exact_address(operand) {
        let address = at.address(&exact, space)?;
        show_observer(at, Site { address, size: 1, purpose: Purpose::Value, ..site });
    }
    Ok(site)
}

/// Has an access judged under `lighter check`, without making it.
fn show_observer(at: &mut Lowering<'_>, site: Site) {
    at.emit(move |machine| {
        let lanes = if machine.launch.observer.is_some() { machine.active } else { 0 };
        lanes_in(lanes).try_for_each(|lane| {
            machine.locate_lane(&site, lane, machine.address(&site, lane)).map(drop)
        })
    });
}

/// Whether other blocks may use the bytes.
#[inline]
pub fn is_global(machine: &Machine<'_>, site: &Site) -> bool {
    Window::of(machine.address(site, machine.first_lane())).is_none()
}

/// The instruction's type, and the elements of the operand at `index`. A scalar is one element.
fn elements<'a>(at: &mut Lowering<'a>, index: usize) -> Result<(Type, &'a [Operand])> {
    let count = at.take(|name| name.strip_prefix('v')?.parse().ok()).unwrap_or(1);
    let (ty, elements) = (at.ty()?, at.operand(index)?.elements());
    require(count == 1 || count <= 8 && ty.size() <= 8)?;
    (elements.len() == count).then_some((ty, elements)).ok_or(Refusal::Operands)
}

/// Handles the modifiers of a volatile or atomic access. Such a load counts as a poll, since it may
/// wait for another thread. An atomic access of global memory first waits for its block's turn.
fn synchronise(at: &mut Lowering<'_>, site: Site) {
    let is_volatile = at.has("volatile") | at.has("mmio");
    let is_atomic =
        at.one_of(&["relaxed", "acquire", "release"]).is_some() && at.one_of(&SCOPES).is_some();
    if (is_atomic || is_volatile) && !site.writes {
        note_synchronisation(at);
    }
    // A block's warps share a core, so a volatile access of its shared memory needs no more.
    if is_atomic || is_volatile && !site.is_in(Window::Shared) {
        at.emit(move |machine| {
            let is_global = is_global(machine, &site);
            if is_atomic && is_global {
                machine.await_turn()?;
            }
            machine.warp.polls += u32::from(!site.writes && (is_atomic || is_global));
            atomic::fence(Ordering::AcqRel);
            Ok(())
        });
    }
}

fn note_synchronisation(at: &mut Lowering<'_>) {
    at.emit(|machine| {
        machine.warp.has_synchronised = true;
        Ok(())
    });
}

pub fn load(at: &mut Lowering<'_>) -> Result {
    let (ty, elements) = elements(at, 0)?;
    let size = ty.size() * elements.len();
    let site = site(at, 1, size, at.purpose_of_load(size), false)?;
    synchronise(at, site);
    match (ty.size(), ty.is_signed()) {
        (1, false) => load_as::<u8>(at, site, elements),
        (1, true) => load_as::<i8>(at, site, elements),
        (2, false) => load_as::<u16>(at, site, elements),
        (2, true) => load_as::<i16>(at, site, elements),
        (4, true) if elements.iter().any(|to| at.is_wide(to)) => load_as::<i32>(at, site, elements),
        (4, _) => load_as::<u32>(at, site, elements),
        (8, _) => load_as::<u64>(at, site, elements),
        _ => at.pair(&elements[0]).map(|halves| emit_load(at, site, halves.into())),
    }
}

fn load_as<T: Scalar>(at: &mut Lowering<'_>, site: Site, elements: &[Operand]) -> Result {
    let targets = elements.iter().map(|element| at.target::<T>(element)).collect::<Result<_>>()?;
    emit_load(at, site, targets);
    Ok(())
}

fn emit_load<T: Scalar>(at: &mut Lowering<'_>, site: Site, targets: Box<[Target<T>]>) {
    emit_access::<T, _>(
        at,
        site,
        targets,
        #[inline(always)]
        |machine, site, located, offset, to| machine.load(site, located, offset, to),
    );
}

/// Adds the operation that locates an access and has `transfer` move each element.
///
/// Most accesses have one element, and either one address or consecutive ones. Those get a shortcut.
fn emit_access<T, E: Shared + Copy>(
    at: &mut Lowering<'_>,
    site: Site,
    elements: Box<[E]>,
    transfer: impl Fn(&mut Machine<'_>, &Site, Located, usize, E) + Shared + Copy,
) {
    let only = if let [only] = *elements { Some(only) } else { None };
    let general = Op::new(
        #[inline(always)]
        move |machine| {
            let located = machine.locate(&site)?;
            for (index, &element) in elements.iter().enumerate() {
                transfer(machine, &site, located, index * size_of::<T>(), element);
            }
            Ok(())
        },
    );
    // The compiler makes a shorter one if it can see the size and the kind of address.
    macro_rules! shortcut {
        ($only:ident, $address:expr, |$machine:ident, $site:ident| $located:expr) => {
            Op::fork(
                #[inline(always)]
                move |$machine| {
                    let $site = &Site { address: $address, size: size_of::<T>() as u32, ..site };
                    let located = $located;
                    let Some(located) = located else { return Next::Following };
                    transfer($machine, $site, located, 0, $only);
                    Next::First
                },
            )
        };
    }
    let shortcut = only.map(|only| match site.address {
        Address::Register { base, offset, keep, window } => {
            shortcut!(only, Address::Register { base, offset, keep, window }, |machine, site| {
                match machine.only_lane() {
                    Some(_) => machine.locate_uniform(site),
                    None => machine.locate_consecutive::<T>(site, base),
                }
            })
        }
        Address::Fixed(address) if site.is_in(Window::Shared) && site.aligns(address) => {
            shortcut!(only, site.address, |machine, site| machine.locate_shared::<T>(address))
        }
        _ => shortcut!(only, site.address, |machine, site| machine.locate_uniform(site)),
    });
    at.push_with(shortcut, general);
}

pub fn store(at: &mut Lowering<'_>) -> Result {
    let (ty, elements) = elements(at, 1)?;
    let site = site(at, 0, ty.size() * elements.len(), at.purpose_of_store(), true)?;
    synchronise(at, site);
    match ty.size() {
        1 => store_as::<u8>(at, site, ty, elements),
        2 => store_as::<u16>(at, site, ty, elements),
        4 => store_as::<u32>(at, site, ty, elements),
        8 => store_as::<u64>(at, site, ty, elements),
        _ => at
            .pair(&elements[0])
            .map(|halves| emit_store(at, site, halves.map(Target::source).into())),
    }
}

fn store_as<T: Scalar>(
    at: &mut Lowering<'_>,
    site: Site,
    ty: Type,
    elements: &[Operand],
) -> Result {
    let sources =
        elements.iter().map(|element| at.source::<T>(element, ty)).collect::<Result<_>>()?;
    emit_store(at, site, sources);
    Ok(())
}

fn emit_store<T: Scalar>(at: &mut Lowering<'_>, site: Site, sources: Box<[Source<T>]>) {
    emit_access::<T, _>(
        at,
        site,
        sources,
        #[inline(always)]
        |machine, site, located, offset, from| machine.store(site, located, offset, from),
    );
}

/// A prefetch has no effect that a kernel can see and never faults, so only its form is checked.
pub fn prefetch(at: &mut Lowering<'_>) -> Result {
    at.one_of(&["L1", "L2"]);
    site(at, 0, 1, Purpose::Part, false).map(drop)
}

/// The warps of a block take turns on one core, so only a wider fence has anything to order.
pub fn fence(at: &mut Lowering<'_>) -> Result {
    at.one_of(&["sc", "acq_rel", "acquire", "release"]);
    let scope = at.one_of(&SCOPES).or_else(|| at.one_of(&["gl"])).ok_or(Refusal::Unsupported)?;
    note_synchronisation(at);
    if scope != "cta" {
        at.emit(|_| {
            atomic::fence(Ordering::SeqCst);
            Ok(())
        });
    }
    Ok(())
}
