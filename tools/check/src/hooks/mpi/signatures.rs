//! Which arguments of each routine mean what. A number is the place of an argument, from zero.

/// How many elements a buffer has, and where.
#[derive(Clone, Copy)]
pub enum Shape {
    /// `count`, `datatype`
    Block(usize, usize),
    /// `count`, `datatype`: a block for each peer, one after the other.
    Blocks(usize, usize),
    /// `counts`, with `displacements` and `datatype` after it.
    Varying(usize),
    /// `counts`, with displacements in bytes and `datatypes` after it.
    Typed(usize),
    /// `counts`, `datatype`: the sum of the counts, and this rank's own.
    Sum(usize, usize),
    Share(usize, usize),
}

/// Which ranks use a buffer.
#[derive(Clone, Copy)]
pub enum Who {
    All,
    /// All, unless the rank in this argument is `MPI_PROC_NULL`.
    Peer(usize),
    /// Each of these three has the place of `root`.
    Root(usize),
    NotRoot(usize),
    /// Those that have a block of the root's buffer.
    Member(usize),
    NotFirst,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: usize,
    pub shape: Shape,
    pub who: Who,
}

/// What is sent when a buffer is `MPI_IN_PLACE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InPlace {
    /// What would have been, but from the receive buffer.
    SameShape,
    /// All of the receive buffer.
    Whole,
    /// The rank's own block of the receive buffer, which is then not received.
    OwnBlock,
    /// The root's own block stays where it is.
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Its receive has a status, which tells how much has come.
    PointToPoint,
    /// Its peers are the ranks of the communicator, which is its last argument.
    Collective(InPlace),
    /// Its peers are the neighbours in that communicator's topology.
    Neighbourhood,
}

pub struct Signature {
    /// Those of the blocking forms, without `MPI_`.
    names: &'static [&'static str],
    /// How many arguments come before a status, an info object or a request.
    pub arity: usize,
    pub kind: Kind,
    pub sent: Option<Buffer>,
    pub received: Option<Buffer>,
}

const fn at(address: usize, shape: Shape, who: Who) -> Option<Buffer> {
    Some(Buffer { address, shape, who })
}

macro_rules! signatures {
    ($($($name:literal)|+, $arity:literal, $kind:expr, $sent:expr, $received:expr;)*) => {{
        use {InPlace::*, Kind::*, Shape::*, Who::*};
        &[$(Signature {
            names: &[$($name),+], arity: $arity, kind: $kind, sent: $sent, received: $received,
        }),*]
    }};
}

const SIGNATURES: &[Signature] = signatures! {
    "Send" | "Bsend" | "Ssend" | "Rsend", 6, PointToPoint, at(0, Block(1, 2), Peer(3)), None;
    "Recv", 6, PointToPoint, None, at(0, Block(1, 2), Peer(3));
    "Mrecv", 4, PointToPoint, None, at(0, Block(1, 2), All);
    "Sendrecv", 11, PointToPoint, at(0, Block(1, 2), Peer(3)), at(5, Block(6, 7), Peer(8));
    "Sendrecv_replace", 8, PointToPoint, at(0, Block(1, 2), Peer(3)), at(0, Block(1, 2), Peer(5));
    "Put", 8, PointToPoint, at(0, Block(1, 2), Peer(3)), None;
    "Accumulate", 9, PointToPoint, at(0, Block(1, 2), Peer(3)), None;
    "File_write" | "File_write_all" | "File_write_shared" | "File_write_ordered", 4, PointToPoint,
        at(1, Block(2, 3), All), None;
    "File_write_at" | "File_write_at_all", 5, PointToPoint, at(2, Block(3, 4), All), None;
    "File_read" | "File_read_all" | "File_read_shared" | "File_read_ordered", 4, PointToPoint,
        None, at(1, Block(2, 3), All);
    "File_read_at" | "File_read_at_all", 5, PointToPoint, None, at(2, Block(3, 4), All);

    "Bcast", 5, Collective(Nothing), at(0, Block(1, 2), Root(3)), at(0, Block(1, 2), NotRoot(3));
    "Gather", 8, Collective(Nothing), at(0, Block(1, 2), Member(6)), at(3, Blocks(4, 5), Root(6));
    "Gatherv", 9, Collective(Nothing), at(0, Block(1, 2), Member(7)), at(3, Varying(4), Root(7));
    "Scatter", 8, Collective(Nothing), at(0, Blocks(1, 2), Root(6)), at(3, Block(4, 5), Member(6));
    "Scatterv", 9, Collective(Nothing), at(0, Varying(1), Root(7)), at(4, Block(5, 6), Member(7));
    "Allgather", 7, Collective(OwnBlock), at(0, Block(1, 2), All), at(3, Blocks(4, 5), All);
    "Allgatherv", 8, Collective(OwnBlock), at(0, Block(1, 2), All), at(3, Varying(4), All);
    "Alltoall", 7, Collective(Whole), at(0, Blocks(1, 2), All), at(3, Blocks(4, 5), All);
    "Alltoallv", 9, Collective(Whole), at(0, Varying(1), All), at(4, Varying(5), All);
    "Alltoallw", 9, Collective(Whole), at(0, Typed(1), All), at(4, Typed(5), All);
    "Reduce", 7, Collective(SameShape), at(0, Block(2, 3), Member(5)), at(1, Block(2, 3), Root(5));
    "Allreduce" | "Scan", 6, Collective(SameShape), at(0, Block(2, 3), All), at(1, Block(2, 3), All);
    "Exscan", 6, Collective(SameShape), at(0, Block(2, 3), All), at(1, Block(2, 3), NotFirst);
    "Reduce_scatter", 6, Collective(SameShape), at(0, Sum(2, 3), All), at(1, Share(2, 3), All);
    "Reduce_scatter_block", 6, Collective(SameShape),
        at(0, Blocks(2, 3), All), at(1, Block(2, 3), All);

    "Neighbor_allgather", 7, Neighbourhood, at(0, Block(1, 2), All), at(3, Blocks(4, 5), All);
    "Neighbor_allgatherv", 8, Neighbourhood, at(0, Block(1, 2), All), at(3, Varying(4), All);
    "Neighbor_alltoall", 7, Neighbourhood, at(0, Blocks(1, 2), All), at(3, Blocks(4, 5), All);
    "Neighbor_alltoallv", 9, Neighbourhood, at(0, Varying(1), All), at(4, Varying(5), All);
    "Neighbor_alltoallw", 9, Neighbourhood, at(0, Typed(1), All), at(4, Typed(5), All);
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Blocking,
    /// `MPI_Isend`
    Immediate,
    /// `MPI_Send_init`
    Persistent,
}

/// The requests that a routine takes.
#[derive(Clone, Copy)]
pub enum Requests {
    /// The address of one, in the first argument.
    One,
    /// A count, and then an array.
    Many,
}

/// Where a routine says which of them it has completed. The statuses are in the next argument.
#[derive(Clone, Copy)]
pub enum Completion {
    /// All of them.
    Waited(Requests),
    /// All of them, if the flag that follows them is set.
    Tested(Requests),
    /// The one whose index follows them, unless it is undefined. A flag may come before the status.
    Any { status: usize },
    /// A count and indices follow them.
    Some,
}

#[derive(Clone, Copy)]
pub enum Routine {
    /// `is_large`: its counts have 64 bits, as those of `MPI_Send_c` do.
    Transfer {
        signature: &'static Signature,
        form: Form,
        is_large: bool,
    },
    Start(Requests),
    Complete(Completion),
    Free,
}

impl Routine {
    /// `name` is without `MPI_`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "Start" => Self::Start(Requests::One),
            "Startall" => Self::Start(Requests::Many),
            "Wait" => Self::Complete(Completion::Waited(Requests::One)),
            "Waitall" => Self::Complete(Completion::Waited(Requests::Many)),
            "Test" => Self::Complete(Completion::Tested(Requests::One)),
            "Testall" => Self::Complete(Completion::Tested(Requests::Many)),
            "Waitany" => Self::Complete(Completion::Any { status: 3 }),
            "Testany" => Self::Complete(Completion::Any { status: 4 }),
            "Waitsome" | "Testsome" => Self::Complete(Completion::Some),
            "Request_free" => Self::Free,
            _ => return Self::transfer(name),
        })
    }

    fn transfer(name: &str) -> Option<Self> {
        let (name, is_large) = name.strip_suffix("_c").map_or((name, false), |name| (name, true));
        let (name, form) = match (name.strip_prefix('I'), name.strip_suffix("_init")) {
            (Some(name), _) => (name, Form::Immediate),
            (_, Some(name)) => (name, Form::Persistent),
            _ => (name, Form::Blocking),
        };
        let is_it = |it: &&Signature| it.names.iter().any(|own| own.eq_ignore_ascii_case(name));
        Some(Self::Transfer { signature: SIGNATURES.iter().find(is_it)?, form, is_large })
    }
}
