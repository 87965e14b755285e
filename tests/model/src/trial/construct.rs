//! One construct on both sides.

use std::cell::RefCell;

use lighter_core::device::Batch;
use lighter_core::event::{Audience, Event, Observer};
use lighter_core::storage::{Capacity, Storage};
use lighter_core::strided::{Dim, Strided};
use lighter_core::{
    Cause, Device, DeviceAddr, DeviceError, Directive, Entry, Error, HostRange, MapType, Site,
};

use super::Trial;
use crate::clauses::variable_of;
use crate::entry;
use crate::model::{Model, Origin, Replica};
use crate::plan::Plan;

/// The mappings that an observer has heard to begin and to end.
#[derive(Default)]
struct Heard([RefCell<Vec<HostRange>>; 2]);

impl Observer for Heard {
    fn observe(&self, event: &Event<'_>) {
        match event {
            Event::Created { mapping, .. } => self.0[0].borrow_mut().push(mapping.host),
            Event::Removed(mapping) => self.0[1].borrow_mut().push(mapping.host),
            _ => {}
        }
    }
}

impl Heard {
    fn check(self, model: &Model) {
        let kinds = [|replica: &Replica| replica.fresh, Replica::is_dead];
        for (heard, kind) in self.0.into_iter().zip(kinds) {
            let expected = model.listed().filter(|(_, r)| kind(r)).map(|(_, r)| r.host).collect();
            let mut both: [Vec<_>; 2] = [heard.into_inner(), expected];
            both.iter_mut().for_each(|ranges| ranges.sort_by_key(|range| range.begin));
            assert_eq!(both[0], both[1], "what the observer heard");
        }
    }
}

impl<S: Storage> Trial<'_, S> {
    pub(super) fn random_construct(&mut self, directive: Directive) {
        let entries = self.writer(directive).construct();
        self.store();
        self.run_construct(directive, &entries);
    }

    pub(super) fn run_construct(&mut self, directive: Directive, entries: &[Entry]) {
        self.compare(directive, entries, |trial, plan, observer| {
            let (engine, construct) = (&trial.engine, &mut trial.construct);
            entries.iter().try_for_each(|&entry| construct.add(entry, engine.device()))?;
            match directive {
                Directive::Target => engine.begin(construct, observer)?,
                _ => engine.run(construct, |_| None, observer)?,
            }
            assert!(!plan.overlap && !plan.absent, "the engine accepted {plan:x?}");
            match directive {
                Directive::Target => return trial.launch(plan, observer),
                Directive::Enter => trial.enter(plan),
                Directive::Exit => trial.model.leave(plan),
                Directive::Update => trial.model.update(plan),
            }
            Ok(())
        });
    }

    /// An update of a strided section, among other items. The model sees each run as an item.
    pub(super) fn strided_update(&mut self) {
        let mut writer = self.writer(Directive::Update);
        let (begin, map) = (writer.range().begin, writer.map_type());
        let mut others = if writer.dice.one_in(2) { writer.construct() } else { Vec::new() };
        self.store();
        let dims = [(); 2].map(|()| {
            let (count, pitch) = (1 + self.dice.below(3), self.dice.below(48));
            Dim { count, from_pitch: pitch, to_pitch: pitch }
        });
        let shape = Strided { run: 1 + self.dice.below(12), dims: &dims[self.dice.below(2)..] };
        let ways = MapType::TO | MapType::FROM;
        // OpenMP gives no order to copies that go opposite ways.
        others.retain(|other| other.map & ways == map & ways);
        let mut all = others.clone();
        let inside = shape.runs(|offset, _| {
            let run = begin.offset(offset).range(shape.run);
            all.push(entry(run, map));
            variable_of(begin).contains(run).then_some(()).ok_or(())
        });
        if inside.is_err() {
            return;
        }
        self.compare(Directive::Update, &all, |trial, plan, observer| {
            let (engine, construct) = (&trial.engine, &mut trial.construct);
            construct.add_strided(all[others.len()], &shape)?;
            others.iter().try_for_each(|&entry| construct.add(entry, engine.device()))?;
            engine.run(construct, |_| None, observer)?;
            assert!(!plan.absent, "the engine accepted {plan:x?}");
            trial.model.update(plan);
            trial.note("strided runs", plan.bound(MapType::empty()).count());
            Ok(())
        });
    }

    /// Plans a construct in the model, and lets `run` carry it out on both sides.
    fn compare(
        &mut self,
        directive: Directive,
        entries: &[Entry],
        run: impl FnOnce(&mut Self, &Plan, Audience<'_>) -> Result<(), Error>,
    ) {
        let older = self.model.replicas.len();
        let plan = self.model.plan(directive, entries);
        let made = self.model.replicas.split_off(older);
        let Ok(plan) = plan else { return self.note("unspecified", 1) };
        self.history.push((directive, entries.to_vec()));
        // Only a `target` can fail after the model has changed.
        let before = (directive == Directive::Target).then(|| self.model.clone());
        self.model.replicas.extend(made);
        self.engine.device().state().failure = None;
        self.construct.start(directive, Site(1));
        let heard = Heard::default();
        let Err(error) = run(self, &plan, self.observed.then_some(&heard)) else {
            let failure = self.engine.device().state().failure;
            assert!(!matches!(failure, Some(DeviceError::Driver(_))), "a failure was lost");
            if self.observed {
                heard.check(&self.model);
            }
            self.note("done", 1);
            return self.model.sweep();
        };
        self.model.replicas.truncate(older);
        before.into_iter().for_each(|before| self.model = before);
        self.check_reason(error, &plan);
    }

    /// Checks that the engine had reason to fail.
    pub(super) fn check_reason(&mut self, error: Error, plan: &Plan) {
        let failure = self.engine.device().state().failure;
        let says_present = plan.items.iter().any(|item| item.has(MapType::PRESENT));
        let reason = match error.cause {
            Cause::Overlap(_) if plan.overlap => "overlap",
            Cause::Absent if plan.absent || plan.overlap && says_present => "absent",
            Cause::Full if !S::Items::GROWS => "full",
            Cause::Device(cause) if Some(cause) != failure => panic!("{cause} is not the device's"),
            Cause::Device(DeviceError::OutOfMemory) => "out of memory",
            Cause::Device(_) => "broken copy",
            _ => panic!("the engine refused {plan:x?} with {error:x?}"),
        };
        self.note(reason, 1);
        // The table is as it was, but transfers and the kernel may have begun.
        if matches!(reason, "full" | "broken copy") {
            self.store();
        }
    }

    /// Enters in the model, once the engine's uploads are done.
    fn enter(&mut self, plan: &Plan) {
        let arguments = self.construct.addresses().to_vec();
        let parameters = plan.items.iter().filter(|item| item.has(MapType::TARGET_PARAM));
        for (item, &argument) in parameters.zip(&arguments) {
            if let Some(index) = item.replica.filter(|_| item.has(MapType::PRIVATE)) {
                let device = DeviceAddr(argument).offset(item.host.begin.since(item.base));
                self.model.replicas[index].device = device;
            }
        }
        let mut made = 0;
        for replica in self.model.replicas.iter_mut().filter(|replica| replica.fresh) {
            if replica.origin == Origin::Mapped {
                let mapping = self.engine.mapping_at(replica.host.begin);
                replica.device = mapping.unwrap_or_else(|| panic!("unmapped: {plan:x?}")).device;
            }
            let state = self.engine.device().state();
            replica.bytes = state.device.read(replica.device.0, replica.host.size()).to_vec();
            made += 1;
        }
        assert_eq!(arguments, self.model.enter(plan), "the addresses of {plan:x?}");
        self.note("copies made", made);
        let attached = plan.pointers.iter().filter(|p| p.holder.and(p.target).is_some());
        self.note("pointers with both ends", attached.count());
    }

    /// Runs a `target`'s batch in two halves, and is the kernel between them.
    fn launch(&mut self, plan: &Plan, observer: Audience<'_>) -> Result<(), Error> {
        let batch = self.construct.batch(None);
        let downloads = batch.downloads.to_vec();
        let outcome = self.engine.device().run(&Batch { downloads: &[], ..batch }).and_then(|()| {
            self.enter(plan);
            self.check_table(|_, _| true);
            self.check_memory();
            for (item, index) in plan.bound(MapType::empty()) {
                let noise = self.noise();
                self.model.replicas[index].scribble(item.host, noise);
            }
            self.store();
            self.engine.device().run(&Batch { downloads: &downloads, ..Batch::default() })
        });
        self.engine.finish(&mut self.construct, outcome, observer)?;
        self.model.leave(plan);
        Ok(())
    }
}
