//! Works out from a call's arguments which bytes it sends, and which it receives.
//!
//! An argument that means nothing on this rank may hold anything, and is never looked at.

use super::datatype::{Datatype, Layout};
use super::library::{Handle, Library, Query, integer_at};
use super::message::Message;
use super::relay::Call;
use super::signatures::{Buffer, InPlace, Kind, Shape, Signature, Who};
use crate::ledger;

/// What is sent and what is received, as far as that is known.
pub fn of(
    call: &Call,
    signature: &Signature,
    is_large: bool,
) -> (Option<Message>, Option<Message>) {
    let library = call.entry.library;
    let Some(group) = Group::of(library, signature, call) else { return (None, None) };
    let reader = Reader { call, library, kind: signature.kind, is_large, group };
    let [sent, received] =
        [signature.sent, signature.received].map(|it| it.filter(|it| reader.takes_part(it.who)));
    let is_in_place = |buffer: &Buffer| call.arguments[buffer.address] == library.abi.in_place;
    let (sources, targets) = (&reader.group.sources, &reader.group.targets);
    let (own, others): (Vec<_>, Vec<_>) = sources.iter().partition(|&&it| it == reader.group.rank);
    let message = |buffer: Option<Buffer>, peers: &[usize]| reader.message(buffer?, peers);
    match signature.kind {
        Kind::Collective(how) if sent.as_ref().is_some_and(is_in_place) => match how {
            InPlace::SameShape => {
                let moved = sent.zip(signature.received);
                let moved = moved.map(|(sent, to)| Buffer { address: to.address, ..sent });
                (message(moved, targets), message(received, sources))
            }
            InPlace::Whole => (message(received, sources), message(received, sources)),
            InPlace::OwnBlock => (message(received, &own), message(received, &others)),
            InPlace::Nothing => (None, message(received, &others)),
        },
        _ if received.as_ref().is_some_and(is_in_place) => (message(sent, &others), None),
        _ => (message(sent, targets), message(received, sources)),
    }
}

/// A rank's place in a collective call.
#[derive(Default)]
struct Group {
    rank: usize,
    is_inter: bool,
    /// The ranks on its own side, if the communicator has two.
    local_size: usize,
    /// The numbers of the blocks that it receives, and of those that it sends.
    sources: Vec<usize>,
    targets: Vec<usize>,
}

impl Group {
    fn of(library: &Library, signature: &Signature, call: &Call) -> Option<Self> {
        if signature.kind == Kind::PointToPoint {
            return Some(Self::default());
        }
        let communicator = library.handle(call.arguments[signature.arity - 1]);
        let ask = |query| library.of_communicator(query, &[communicator]).map(|[it]| it as usize);
        let (rank, local_size) = (ask(Query::Comm_rank)?, ask(Query::Comm_size)?);
        let is_inter = ask(Query::Comm_test_inter)? != 0;
        let all = |count: usize| [(0..count).collect(), (0..count).collect()];
        let [sources, targets] = match signature.kind {
            Kind::Neighbourhood => neighbours(library, communicator, rank)?,
            // A reduction that is scattered has a block for each rank of its own side.
            Kind::Collective(InPlace::SameShape) => all(local_size),
            _ => all(if is_inter { ask(Query::Comm_remote_size)? } else { local_size }),
        };
        Some(Self { rank, is_inter, local_size, sources, targets })
    }
}

/// A Cartesian topology has a block for each direction, which is left alone at an edge.
fn neighbours(library: &Library, communicator: Handle, rank: usize) -> Option<[Vec<usize>; 2]> {
    let [topology] = library.of_communicator(Query::Topo_test, &[communicator])?;
    if topology == library.abi.cartesian {
        let [dimensions] = library.of_communicator(Query::Cartdim_get, &[communicator])?;
        let shift = |along| library.of_communicator(Query::Cart_shift, &[communicator, along, 1]);
        let ranks: Vec<[i32; 2]> = (0..dimensions as usize).map(shift).collect::<Option<_>>()?;
        let ranks = ranks.as_flattened();
        let present =
            || (0..ranks.len()).filter(|&at| ranks[at] != library.abi.proc_null).collect();
        return Some([present(), present()]);
    }
    let counts = if topology == library.abi.graph {
        [library.of_communicator::<1>(Query::Graph_neighbors_count, &[communicator, rank])?[0]; 2]
    } else {
        let [sources, targets, _is_weighted] =
            library.of_communicator(Query::Dist_graph_neighbors_count, &[communicator])?;
        [sources, targets]
    };
    Some(counts.map(|count| (0..count as usize).collect()))
}

struct Reader<'a> {
    call: &'a Call,
    library: &'a Library,
    kind: Kind,
    is_large: bool,
    group: Group,
}

impl Reader<'_> {
    fn takes_part(&self, who: Who) -> bool {
        let (abi, Group { rank, is_inter, .. }) = (&self.library.abi, &self.group);
        let is_root = |at| self.call.int(at) == if *is_inter { abi.root } else { *rank as i32 };
        match who {
            Who::All => true,
            Who::Peer(at) => self.call.int(at) != abi.proc_null,
            Who::Root(at) => is_root(at),
            Who::NotRoot(at) => self.call.int(at) >= 0 && !is_root(at),
            Who::Member(at) => self.call.int(at) >= 0,
            Who::NotFirst => *rank != 0,
        }
    }

    fn count(&self, at: usize) -> isize {
        if self.is_large { self.call.arguments[at] as isize } else { self.call.int(at) as isize }
    }

    /// A peer's number from the array in an argument.
    fn listed(&self, at: usize, peer: usize, is_large: bool) -> Option<isize> {
        let array = self.call.arguments[at];
        // SAFETY: the routine is about to read a number for each peer there.
        (array != 0).then(|| unsafe { integer_at(array, peer, is_large) })
    }

    fn datatype(&self, handle: usize) -> Option<Datatype> {
        Datatype::of(self.library, self.library.handle(handle)).or_else(|| {
            let what = format!("a buffer of {}", self.call.entry.name);
            let why = "its datatype is a distributed array, or is not valid";
            ledger::with(|ledger| ledger.reports.not_watched(&what, why));
            None
        })
    }

    fn message(&self, buffer: Buffer, peers: &[usize]) -> Option<Message> {
        let layout = self.layout(buffer.shape, peers)?;
        Some(Message { address: self.call.arguments[buffer.address], layout })
    }

    fn layout(&self, shape: Shape, peers: &[usize]) -> Option<Layout> {
        let datatype = |at: usize| self.datatype(self.call.arguments[at]);
        let listed = |at, peer| self.listed(at, peer, self.is_large);
        let block = |count: isize, at| Some((count > 0).then(|| datatype(at))??.elements(0, count));
        let each = |block: &dyn Fn(usize) -> Option<Layout>| {
            Some(Layout::Sequence(peers.iter().copied().filter_map(block).collect()))
        };
        match shape {
            Shape::Block(count, at) => block(self.count(count), at),
            Shape::Share(counts, at) => block(listed(counts, self.group.rank)?, at),
            Shape::Sum(counts, at) => {
                let counts = (0..self.group.local_size).filter_map(|peer| listed(counts, peer));
                block(counts.sum(), at)
            }
            Shape::Blocks(count, at) => {
                let count = Some(self.count(count)).filter(|&count| count > 0)?;
                let of = datatype(at)?;
                each(&|peer| Some(of.elements(peer as isize * count * of.extent, count)))
            }
            Shape::Varying(counts) => {
                peers.iter().find(|&&peer| listed(counts, peer) > Some(0))?;
                let of = datatype(counts + 2)?;
                each(&|peer| {
                    Some(of.elements(listed(counts + 1, peer)? * of.extent, listed(counts, peer)?))
                })
            }
            Shape::Typed(counts) => each(&|peer| {
                let count = listed(counts, peer).filter(|&count| count > 0)?;
                let has_addresses = self.is_large || self.kind == Kind::Neighbourhood;
                let handle = self.listed(counts + 2, peer, self.library.abi.handle_size == 8)?;
                let of = self.datatype(handle as usize)?;
                Some(of.elements(self.listed(counts + 1, peer, has_addresses)?, count))
            }),
        }
    }
}
