//! What is known of the memory that a failed routine was given.

use lighter_tool_api::tool::Failed;

use super::{Ledger, Owner};

impl Ledger {
    /// The runtime has printed an error, on the thread with these return addresses.
    pub fn runtime_failed(&mut self, failed: &Failed<'_>, callers: &[usize]) {
        let step = self.reports.failed_step(failed, callers);
        match failed.unknown_block.filter(|&addr| self.was_freed(addr)) {
            Some(addr) => {
                let (subject, _) = self.named_subject(addr);
                self.reports.freed_twice(&subject, step);
            }
            None => self.reports.runtime_error(failed, step),
        }
    }

    fn was_freed(&self, addr: usize) -> bool {
        let block = self.arena.near(addr).filter(|block| block.span.start == addr);
        block.is_some_and(|block| block.owner == Owner::Program && block.freed.is_some())
    }
}
