//! Bad values that have been loaded. Each becomes a finding once it, or a result of it, is used.

use rustc_hash::FxHashMap;

use super::Ledger;
use super::faults::{Charge, Fault, Kind, Source, is_bad};
use crate::access::{Access, Use, WIDEST};
use crate::report::{Held, Key, NameId, Occasions, Step};
use crate::shadow::{self, Span};

/// For how many instructions the loads of one class, construct and variable are followed.
const BUDGET: u64 = 1 << 20;
/// Copies and results that exist by then are followed up to here.
const DERIVED_BUDGET: u64 = 4 * BUDGET;
/// What a load costs, in those instructions.
const LOAD: u64 = 8;

/// Where a bad value came from.
#[derive(Clone, Copy)]
pub struct Origin {
    suspect: u32,
    cause: u32,
    /// The distance of the bad byte from its variable's element zero.
    offset: usize,
    /// Where it was loaded from.
    from: usize,
    pub is_unwritten: bool,
    /// Whether more has been done with it than moving its bits.
    pub is_computed: bool,
}

impl Origin {
    pub fn computed_if(self, is_computed: bool) -> Self {
        Self { is_computed: self.is_computed || is_computed, ..self }
    }

    pub fn shares_cause(&self, other: &Self) -> bool {
        self.cause == other.cause
    }

    /// Whether to report it where it can be followed no further. Correct programs move unwritten
    /// bytes about, as padding and unused members.
    pub fn is_likely_used(&self) -> bool {
        self.is_computed || !self.is_unwritten
    }
}

/// The bad bits of a value.
#[derive(Clone, Copy)]
pub struct Bad {
    pub bits: [u8; WIDEST],
    pub origin: Origin,
}

/// An instruction that has loaded bad bytes of one variable.
struct Suspect {
    charge: Charge,
    load: Access,
    held: Held,
    cause: u32,
}

/// The suspects that would be one report.
#[derive(Default)]
struct Cause {
    spent: u64,
    loads: Occasions,
    /// Whether copies or results of it have been stored anywhere but in the host's stack.
    has_spread: bool,
    /// Whether any that has been stored was computed.
    has_results: bool,
}

/// A load's instruction, and all else that its report depends on.
type Circumstances = (usize, Kind, NameId, [Option<Step>; 4]);

#[derive(Default)]
pub struct Suspects {
    all: Vec<Suspect>,
    /// `None` for a load that would make no report.
    places: FxHashMap<Circumstances, Option<u32>>,
    causes: Vec<Cause>,
    keys: FxHashMap<Key, u32>,
}

impl Cause {
    /// Whether its values have been followed through several constructs, and always came to nothing.
    fn is_idle(&self) -> bool {
        self.spent > BUDGET && self.loads.count > 2 && !self.has_spread
    }
}

impl Suspects {
    pub(super) fn note_stored(&mut self, origin: &Origin, is_local: bool) {
        let cause = &mut self.causes[origin.cause as usize];
        cause.has_spread |= !is_local;
        cause.has_results |= origin.is_computed;
    }
}

impl Ledger {
    /// Judges a read that is a use in itself: one by a library, or by an interpreted kernel.
    pub(super) fn use_at_once(&mut self, access: &Access) {
        let on_device = self.is_device(access.span.start);
        let span = if on_device {
            shadow::common(&access.span, &self.bounds(access.span.start))
        } else {
            access.span.clone()
        };
        let is_clean =
            |part: &Span| shadow::first(part, |state| is_bad(state, on_device)).is_none();
        let mut all_bad = None;
        for part in shadow::pages(span.clone()).filter(|part| !is_clean(part)) {
            let Some(fault) = self.fault_in(access, &part) else { continue };
            let all_bad = *all_bad.get_or_insert_with(|| {
                shadow::first(&span, |state| !is_bad(state, on_device)).is_none()
            });
            let lanes = || part.clone().step_by(4).map(|lane| lane..part.end.min(lane + 4));
            let is_seen = access.what != Use::Pick || lanes().all(|lane| !is_clean(&lane));
            match &fault.source {
                Source::Own(charge) if all_bad || is_seen && !charge.kind.is_unwritten() => {
                    charge.report(&mut self.reports, access)
                }
                Source::Derived(origin) if all_bad || is_seen && origin.is_likely_used() => {
                    self.confirm(origin, Some(access))
                }
                _ => continue,
            }
            self.excuse(&fault);
        }
    }

    /// The bad bits that an admitted access reads from `span`, which is no wider than a register.
    /// `effort` is how many instructions the caller has followed since it last asked.
    pub fn load(&mut self, access: &Access, span: &Span, effort: u64) -> Option<Bad> {
        /// A fault that is excused may hide one of another kind.
        const KINDS: usize = 4;
        let origin = (0..KINDS).find_map(|_| match self.fault_in(access, span) {
            Some(fault) => self.follow(access, &fault, effort + LOAD).map(Some),
            None => Some(None),
        })??;
        let (on_device, mut bits) = (self.is_device(span.start), [0; WIDEST]);
        for (bits, addr) in bits.iter_mut().zip(span.clone()) {
            *bits = match shadow::at(addr) {
                state if super::derived::is_derived(state) => self.derived.bits_of(addr),
                state => u8::MAX * u8::from(is_bad(state, on_device)),
            };
        }
        Some(Bad { bits, origin })
    }

    /// Excuses a fault unless it is worth following.
    fn follow(&mut self, access: &Access, fault: &Fault, effort: u64) -> Option<Origin> {
        let (origin, budget) = match &fault.source {
            Source::Own(charge) => (self.suspect(access, charge, fault.at), BUDGET),
            Source::Derived(origin) => (Some(*origin), DERIVED_BUDGET),
        };
        let followed = origin.filter(|origin| self.spend(origin, fault, effort, budget));
        if followed.is_none() {
            self.excuse(fault);
        }
        followed
    }

    /// Returns false once there is a report, or the budget is spent. Then a value that keeps
    /// yielding copies or results is reported all the same, unless it is only unwritten padding or
    /// the fringe of an array.
    fn spend(&mut self, origin: &Origin, fault: &Fault, effort: u64, budget: u64) -> bool {
        let held = &self.suspects.all[origin.suspect as usize].held;
        let cause = &mut self.suspects.causes[origin.cause as usize];
        if matches!(fault.source, Source::Own(_)) {
            self.reports.count_occasion(&mut cause.loads);
        }
        let was_within = cause.spent <= budget;
        cause.spent += effort * u64::from(was_within);
        let is_within = cause.spent <= budget;
        if self.reports.has_shown(held) {
            if matches!(fault.source, Source::Own(_)) {
                self.confirm(origin, None);
            }
            return false;
        }
        if was_within && !is_within {
            let Cause { has_spread, has_results, .. } = *cause;
            let is_telling = match origin.is_unwritten {
                _ if cause.is_idle() || !has_spread && !has_results => false,
                true if has_results => self.is_mostly_bad(fault.at),
                true => self.is_blank(fault.at),
                false => true,
            };
            match is_telling {
                true => self.confirm(origin, None),
                false => self.reports.give_up(held),
            }
        }
        is_within
    }

    /// A bad value goes where it cannot be followed. It is reported if it is likely to be used.
    pub fn presume(&mut self, origin: &Origin) {
        let is_idle = self.suspects.causes[origin.cause as usize].is_idle();
        if !is_idle && (origin.is_likely_used() || self.is_blank(origin.from)) {
            self.confirm(origin, None);
        }
    }

    /// Whether nothing near a byte has been written, and little else of its variable. It is then
    /// neither padding nor a halo.
    fn is_blank(&self, addr: usize) -> bool {
        let on_device = self.is_device(addr);
        let near = shadow::common(&(addr..addr + 4 * WIDEST), &self.variable_at(addr));
        !near.is_empty()
            && shadow::first(&near, |state| !is_bad(state, on_device)).is_none()
            && self.is_mostly_bad(addr)
    }

    /// The block of device memory, or the spoilt host memory, that holds `addr`.
    fn variable_at(&self, addr: usize) -> Span {
        let lost = || self.losses.at(addr).map(|(lost, _)| lost).unwrap_or_default();
        if self.is_device(addr) { self.bounds(addr) } else { lost() }
    }

    fn is_mostly_bad(&self, addr: usize) -> bool {
        let (on_device, whole) = (self.is_device(addr), self.variable_at(addr));
        let is_bad = |&addr: &usize| is_bad(shadow::at(addr), on_device);
        // An odd stride does not keep to one column of an array.
        let samples = whole.clone().step_by(whole.len() >> 12 | 1);
        2 * samples.clone().filter(is_bad).count() > samples.count()
    }

    fn suspect(&mut self, access: &Access, charge: &Charge, from: usize) -> Option<Origin> {
        let Charge { kind, subject, addr, step } = charge;
        let history = &subject.history;
        let steps = [
            Some(*step),
            Some(history.made),
            history.ended,
            history.idle_from.or(history.kernels[0]),
        ];
        let Suspects { all, places, causes, keys } = &mut self.suspects;
        let suspect =
            (*places.entry((access.pc, *kind, subject.label.name, steps)).or_insert_with(|| {
                let held = self.reports.hold(|reports| charge.report(reports, access))?;
                let cause = *keys.entry(held.key).or_insert(causes.len() as u32);
                causes.resize_with(keys.len(), Cause::default);
                let load = Access { frame: None, ..access.clone() };
                all.push(Suspect { charge: charge.clone(), load, held, cause });
                Some(all.len() as u32 - 1)
            }))?;
        let (cause, offset) = (all[suspect as usize].cause, addr.wrapping_sub(subject.label.base));
        Some(Origin {
            suspect,
            cause,
            offset,
            from,
            is_unwritten: kind.is_unwritten(),
            is_computed: false,
        })
    }

    /// A bad value is used, by `user` if that is known.
    pub fn confirm(&mut self, origin: &Origin, user: Option<&Access>) {
        let Suspect { charge, load, held, .. } = &self.suspects.all[origin.suspect as usize];
        let addr = charge.subject.label.base.wrapping_add(origin.offset);
        self.reports.confirm(
            held,
            self.suspects.causes[origin.cause as usize].loads,
            user,
            |reports| Charge { addr, ..charge.clone() }.report(reports, load),
        );
    }
}
