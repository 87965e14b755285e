//! What a host needs to copy an engine into the child of a `fork`, which has only one thread.

use super::lease::Lane;
use super::{Engine, Failed, Platform, View};
use crate::Construct;
use crate::lock::Locking;
use crate::pool::Reserve;
use crate::storage::Storage;
use crate::table::{Locked, ShardSet};

type Guard<'a, P, T> = <<P as Platform>::Locking as Locking>::Guard<'a, T>;
type Lanes<'a, P, S> = <S as Storage>::Shards<Guard<'a, P, Lane<S>>>;

/// Every lock of an engine, until it is dropped.
pub struct Frozen<'a, 't, P: Platform> {
    _table: View<'a, 't, P>,
    _lanes: Lanes<'a, P, P::Storage>,
    _reserve: Guard<'a, P, Reserve<P::Storage>>,
}

impl<P: Platform> Engine<P> {
    /// Takes every lock, in their order, so that no other thread is in the middle of a step.
    pub fn freeze<'a, 't>(
        &'a self,
        token: <P::Locking as Locking>::Token<'t>,
    ) -> Frozen<'a, 't, P> {
        let mut table = Locked::new(&self.table, token);
        table.lock(ShardSet::all::<P::Storage>());
        let lanes = P::Storage::shards(|lane| P::Locking::lock(&self.lanes.as_ref()[lane], token));
        Frozen { _table: table, _lanes: lanes, _reserve: P::Locking::lock(&self.reserve, token) }
    }

    /// Ends a construct whose thread is gone, as if its device had failed. It is as that thread
    /// left it while the engine was [frozen](Self::freeze); if it was not running, nothing happens.
    #[cold]
    pub fn abandon(&self, construct: &mut Construct<P::Storage>) {
        if construct.progress.left {
            if construct.progress.pinned {
                self.end(construct, Err(Failed));
            }
        } else if construct.progress.pinned || !construct.leased.is_empty() {
            _ = self.conclude(construct, Err(Failed), None);
        }
    }
}
