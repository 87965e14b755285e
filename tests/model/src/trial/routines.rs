//! The device memory routines on both sides.

use lighter_core::storage::Storage;
use lighter_core::{Cause, Directive, HostAddr, MapType, Name, Owner};

use super::Trial;
use crate::entry;
use crate::model::{Origin, Replica};
use crate::plan::Plan;

const OWNERS: [Owner; 2] = [Owner::Program, Owner::Image];

impl<S: Storage> Trial<'_, S> {
    /// Allocates memory, and associates it with some host bytes.
    pub(super) fn associate(&mut self) {
        let (host, owner) = (self.writer(Directive::Enter).range(), self.dice.pick(&OWNERS));
        let mut plan = Plan::default();
        let device = match self.engine.allocate(host.size()) {
            Ok(device) => device,
            Err(error) => return self.check_reason(error, &plan),
        };
        self.allocations.push(device.range(host.size()));
        plan.overlap = self.model.meeting(host).next().is_some();
        if let Err(error) = self.engine.associate(host, device, Name(0), owner) {
            return self.check_reason(error, &plan);
        }
        assert!(!plan.overlap);
        assert_eq!(self.engine.associate(host, device, Name(0), owner), Ok(()), "a second time");
        let bytes = self.engine.device().state().device.read(device.0, host.size()).to_vec();
        let replica = Replica::new(host, host.begin, Origin::Associated(owner));
        self.model.replicas.push(Replica { device, bytes, fresh: false, ..replica });
        self.note("associations", 1);
    }

    pub(super) fn disassociate(&mut self) {
        let (addr, owner) = (self.writer(Directive::Exit).range().begin, self.dice.pick(&OWNERS));
        self.end_association(addr, owner);
        self.free_unused();
    }

    fn end_association(&mut self, addr: HostAddr, owner: Owner) {
        let index = self.model.replicas.iter().position(|replica| {
            (replica.host.begin, replica.origin) == (addr, Origin::Associated(owner))
                && (owner == Owner::Image || replica.counts.hold == 0)
        });
        match (index, self.engine.disassociate(addr, owner).map_err(|error| error.cause)) {
            (Some(index), Ok(())) => _ = self.model.replicas.remove(index),
            (None, Err(Cause::Absent | Cause::NotAssociated(_))) => {}
            other => panic!("disassociating {addr}: {other:x?}"),
        }
    }

    fn free_unused(&mut self) {
        let replicas = &self.model.replicas;
        let unused = |block: &mut _| {
            !replicas.iter().any(|replica| replica.device.range(replica.host.size()) == *block)
        };
        for block in self.allocations.extract_if(.., unused) {
            let free = |addr| self.engine.free(addr).map_err(|error| error.cause);
            let refused = Err(Cause::NotAllocated);
            let outcomes = [block.begin.offset(1), block.begin, block.begin].map(free);
            assert_eq!(outcomes, [refused, Ok(()), refused]);
        }
    }

    /// Ends every mapping. Then the pool must be within its bounds, and able to give all back.
    pub(super) fn unmap_all(&mut self) {
        self.engine.device().state().fault = None;
        let all: Vec<_> = self.model.replicas.iter().map(|replica| replica.host).collect();
        for host in all {
            let deletes = [MapType::DELETE, MapType::DELETE | MapType::HOLD];
            self.run_construct(Directive::Exit, &deletes.map(|map| entry(host, map)));
            OWNERS.into_iter().for_each(|owner| self.end_association(host.begin, owner));
        }
        self.free_unused();
        self.check_all();
        assert!(self.model.replicas.is_empty());
        self.check_idle_pool();
        self.engine.trim();
        assert_eq!(self.engine.device().state().used(), 0, "bytes that leaked");
    }
}
