//! The mapping rules, as the steps that a construct takes with the table locked.
//!
//! A construct is one unit. It finds or creates a mapping for every item (`resolve`), gives the
//! new ones memory (`place`), lists the transfers (`transfer`, `attach`) and only then changes any
//! count (`lifetime`). So the order of its clauses does not matter, and a failure has little to undo.

mod attach;
mod close;
mod lifetime;
mod place;
mod resolve;
mod strided;
mod transfer;

pub(crate) use place::{Placing, preferred_alignment};

use crate::construct::{Effects, Stage};
use crate::pool::Shortage;
use crate::storage::{Buffer, Full, Storage};
use crate::table::{MappingId, Table};
use crate::{Cause, Construct, Directive, MapType};

/// Why a step ended early. Items are named by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Another thread's transfer is in the way.
    Wait,
    Short(Shortage),
    Absent(u32),
    Null(u32),
    Overlap(u32, MappingId),
}

impl From<Full> for Stop {
    fn from(Full: Full) -> Self {
        Self::Short(Shortage::Full)
    }
}

impl<S: Storage> Table<S> {
    /// Decides all that comes before a construct's batch, or else sets its `stop` and returns false.
    /// After a stop for device memory it goes on from there. Any other leaves the table as it was.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn begin(&mut self, c: &mut Construct<S>, directive: Directive) -> bool {
        let begun = match directive {
            Directive::Target | Directive::Enter => self.enter(c, directive),
            Directive::Exit => self.exit(c),
            Directive::Update => self.update(c),
        };
        begun.map_err(|stop| self.stop(c, stop)).is_ok()
    }

    /// The first half of a `target`, or an `enter data`.
    #[cfg_attr(feature = "inline", inline(always))]
    fn enter(&mut self, c: &mut Construct<S>, directive: Directive) -> Result<(), Stop> {
        if c.progress.stage == Stage::Allocating {
            // The lock has been free, so the other items are looked up again after this.
            self.resume_placing(c)?;
        } else {
            c.serial = self.serial.advance();
        }
        self.resolve_entering(c)?;
        let may_copy = c.progress.creates || self.copies_when_present(c);
        if may_copy {
            self.place(c, directive)?;
            self.plan_uploads(c)?;
            self.attach(c)?;
            if directive == Directive::Target && self.config.remote {
                self.plan_one_batch(c)?;
            }
        }
        self.reserve_snapshot(c)?;
        self.add_references(c, directive);
        self.take_snapshot(c, may_copy);
        if may_copy {
            self.begin_uploads(c, directive);
        }
        Ok(())
    }

    /// Whether a construct that creates no mapping may copy or attach all the same.
    #[inline]
    fn copies_when_present(&self, c: &Construct<S>) -> bool {
        c.maps.intersects(MapType::ALWAYS | MapType::PTR_AND_OBJ)
            || (self.zero_copy | self.always_attach) && c.maps.contains(MapType::ATTACH)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn exit(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        self.resolve_existing(c, Directive::Exit)?;
        self.reserve_snapshot(c)?;
        self.release_references(c, Directive::Exit);
        self.plan_downloads(c).inspect_err(|_| self.restore_references(c))?;
        self.take_snapshot(c, false);
        self.begin_last_copies(c, Directive::Exit);
        Ok(())
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn update(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        self.split_sections(c)?;
        self.resolve_existing(c, Directive::Update)?;
        self.reserve_snapshot(c)?;
        self.plan_update(c)?;
        self.take_snapshot(c, false);
        self.begin_last_copies(c, Directive::Update);
        Ok(())
    }

    /// The second half of a `target`. If its batch failed, it only undoes the first half.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn leave_kernel(
        &mut self,
        c: &mut Construct<S>,
        succeeded: bool,
    ) -> Result<(), Full> {
        if c.progress.uploading {
            self.end_copies(c);
        }
        self.release_references(c, Directive::Target);
        let planned = if succeeded { self.plan_downloads(c) } else { Ok(()) };
        if !succeeded || planned.is_err() {
            self.undo_attachments(c);
            c.work.clear();
        }
        self.take_snapshot(c, false);
        self.begin_last_copies(c, Directive::Target);
        planned
    }

    /// What follows a construct's last copies. If they failed, a data construct is undone.
    #[inline]
    pub(crate) fn conclude(&mut self, c: &mut Construct<S>, succeeded: bool) {
        self.end_copies(c);
        if !succeeded {
            self.undo_data_construct(c);
        }
        self.retire(c);
    }

    #[cold]
    fn undo_data_construct(&mut self, c: &mut Construct<S>) {
        match c.directive {
            Directive::Enter => {
                self.undo_attachments(c);
                self.release_references(c, Directive::Enter);
            }
            Directive::Exit => self.restore_references(c),
            Directive::Target | Directive::Update => {}
        }
    }

    /// Says in the construct's `error` why it stopped, and undoes it unless it is to go on.
    #[cold]
    fn stop(&mut self, c: &mut Construct<S>, stop: Stop) {
        let (cause, index) = match stop {
            Stop::Wait => (Cause::Busy, None),
            Stop::Short(shortage) => {
                (shortage.into(), (shortage != Shortage::Full).then_some(c.placing.blamed))
            }
            Stop::Absent(index) => (Cause::Absent, Some(index)),
            Stop::Null(index) => (Cause::Null, Some(index)),
            Stop::Overlap(index, id) => {
                (Cause::Overlap(self.mappings[id.0].to_mapping()), Some(index))
            }
        };
        let item = index.and_then(|index| c.items.get(index as usize));
        c.error = item.map_or(cause.into(), |item| cause.about(item.name, item.host));
        c.stop = stop;
        match stop {
            Stop::Short(Shortage::Memory(_)) => return c.progress.stage = Stage::Allocating,
            Stop::Wait => self.contention = u8::MAX,
            _ => {}
        }
        self.roll_back(c);
    }

    /// Undoes all that a construct did before it changed a count.
    #[cold]
    pub(crate) fn roll_back(&mut self, c: &mut Construct<S>) {
        self.undo_attachments(c);
        for item in c.items.iter().rev().filter(|item| item.does(Effects::CREATES)) {
            self.remove(item.mapping);
        }
        c.reset();
    }

    /// Makes sure that taking the snapshot cannot fail.
    #[inline]
    fn reserve_snapshot(&self, c: &mut Construct<S>) -> Result<(), Full> {
        if c.progress.observed {
            c.snapshot.items.make_room(c.items.len())?;
            c.snapshot.pointers.make_room(c.pointers.len())?;
        }
        Ok(())
    }

    #[inline]
    fn take_snapshot(&mut self, c: &mut Construct<S>, with_pointers: bool) {
        if c.progress.observed {
            self.copy_mappings(c, with_pointers);
        }
    }

    #[inline(never)]
    fn copy_mappings(&mut self, c: &mut Construct<S>, with_pointers: bool) {
        c.progress.unified_memory = self.unified_memory;
        c.snapshot.items.keep(0);
        for item in c.items.iter() {
            let mapping = self.mappings.get(item.mapping.0);
            _ = c.snapshot.items.add(mapping.map(|one| (one.to_mapping(), one.allocation())));
        }
        for pointer in c.pointers.iter().filter(|_| with_pointers) {
            let holder = self.holder_of(pointer, &c.items);
            let ends = [holder, self.target_of(pointer, &c.items)];
            let ends = ends.map(|id| self.mappings.get(id.0).map(|one| one.to_mapping()));
            _ = c.snapshot.pointers.add(ends);
        }
    }
}
