//! Which bytes a datatype covers, from the library's account of how it was made.

use std::sync::Arc;

use super::library::{Handle, Library, Query};

/// The combiners, counted from `MPI_COMBINER_NAMED`.
const NAMED: i32 = 0;
const DUP: i32 = 1;
const CONTIGUOUS: i32 = 2;
const VECTOR: i32 = 3;
const HVECTOR: i32 = 5;
const INDEXED: i32 = 6;
const HINDEXED: i32 = 8;
const INDEXED_BLOCK: i32 = 9;
const STRUCT: i32 = 11;
const SUBARRAY: i32 = 12;
const F90_REAL: i32 = 14;
const F90_INTEGER: i32 = 16;
const RESIZED: i32 = 17;
const HINDEXED_BLOCK: i32 = 18;

/// Bytes relative to an address, in the order in which they are sent.
pub enum Layout {
    Bytes { offset: isize, size: isize },
    Repeat { offset: isize, count: isize, stride: isize, each: Arc<Layout> },
    Sequence(Vec<Layout>),
}

impl Layout {
    fn repeat(offset: isize, count: isize, stride: isize, each: Arc<Self>) -> Self {
        match *each {
            Self::Bytes { offset: first, size } if size == stride || count == 1 => {
                Self::Bytes { offset: offset.wrapping_add(first), size: size.saturating_mul(count) }
            }
            _ => Self::Repeat { offset, count, stride, each },
        }
    }

    /// Shows `visit` the address and the size of each run, until it returns `None`.
    pub fn runs(
        &self,
        at: usize,
        visit: &mut impl FnMut(usize, usize) -> Option<()>,
    ) -> Option<()> {
        match *self {
            Self::Bytes { size: ..=0, .. } => Some(()),
            Self::Bytes { offset, size } => visit(at.wrapping_add_signed(offset), size as usize),
            Self::Repeat { offset, count, stride, ref each } => (0..count).try_for_each(|index| {
                let offset = offset.wrapping_add(index.wrapping_mul(stride));
                each.runs(at.wrapping_add_signed(offset), visit)
            }),
            Self::Sequence(ref parts) => parts.iter().try_for_each(|part| part.runs(at, visit)),
        }
    }
}

pub struct Datatype {
    layout: Arc<Layout>,
    pub extent: isize,
}

impl Datatype {
    /// `None` for a distributed array, and for a handle that the library refuses.
    pub fn of(library: &Library, handle: Handle) -> Option<Self> {
        // SAFETY: the library checks the handle, and each result has 64 bits.
        let ([size], [_, extent], [offset, span]) = unsafe {
            (
                library.ask::<isize, 1>(Query::Type_size_x, &[handle])?,
                library.ask::<isize, 2>(Query::Type_get_extent, &[handle])?,
                library.ask::<isize, 2>(Query::Type_get_true_extent, &[handle])?,
            )
        };
        let envelope = Envelope::of(library, handle)?;
        let layout = match size == 0 || envelope.is_predefined() {
            true => Arc::new(Layout::Bytes { offset, size: if size == 0 { 0 } else { span } }),
            false => Arc::new(envelope.contents(library, handle)?.layout(library)?),
        };
        Some(Self { layout, extent })
    }

    /// So many elements, the first of which is `offset` bytes on.
    pub fn elements(&self, offset: isize, count: isize) -> Layout {
        Layout::repeat(offset, count, self.extent, self.layout.clone())
    }
}

/// A datatype's constructor, and how many integers, addresses, large counts and datatypes it took.
struct Envelope {
    combiner: i32,
    lengths: [usize; 4],
}

impl Envelope {
    fn of(library: &Library, handle: Handle) -> Option<Self> {
        // The older routine refuses a datatype that was made with large counts.
        // SAFETY: the library checks the handle. An `int` fills the low half of a result.
        let [integers, addresses, counts, types, combiner] = unsafe {
            match library.has(Query::Type_get_envelope_c) {
                true => library.ask::<usize, 5>(Query::Type_get_envelope_c, &[handle])?,
                false => library
                    .ask(Query::Type_get_envelope, &[handle])
                    .map(|[integers, addresses, types, by]| [integers, addresses, 0, types, by])?,
            }
        };
        let combiner = combiner as i32 - library.abi.first_combiner;
        Some(Self { combiner, lengths: [integers, addresses, counts, types] })
    }

    fn is_predefined(&self) -> bool {
        matches!(self.combiner, NAMED | F90_REAL..=F90_INTEGER)
    }

    fn contents(&self, library: &Library, handle: Handle) -> Option<Contents> {
        let [i, a, c, t] = self.lengths;
        let (mut integers, mut wide, mut types) = (vec![0i32; i], vec![0isize; a + c], vec![0; t]);
        let (to_i, to_a) = (integers.as_mut_ptr() as usize, wide.as_mut_ptr() as usize);
        let (to_c, to_t) = (to_a + 8 * a, <[Handle]>::as_mut_ptr(&mut types) as usize);
        // SAFETY: each array has the length that the library has given for it.
        unsafe {
            match library.has(Query::Type_get_contents_c) {
                true => {
                    let arguments = [handle, i, a, c, t, to_i, to_a, to_c, to_t];
                    library.ask::<u8, 0>(Query::Type_get_contents_c, &arguments)
                }
                false => {
                    library.ask(Query::Type_get_contents, &[handle, i, a, t, to_i, to_a, to_t])
                }
            }?
        };
        // SAFETY: the library has written so many handles.
        let handles = (0..t).map(|index| unsafe { library.handle_at(to_t, index) });
        let parts: Vec<_> = handles.map(|part| Self::take(library, part)).collect();
        let mut numbers: Vec<_> = integers.into_iter().map(|it| it as isize).collect();
        // With large counts, a subarray's order comes before its sizes.
        let place = if self.combiner == SUBARRAY { 1 } else { numbers.len() };
        numbers.splice(place..place, wide);
        let parts = parts.into_iter().collect::<Option<_>>()?;
        Some(Contents { combiner: self.combiner, numbers, parts })
    }

    /// Reads a part of a datatype, and gives back the handle that the library made for it.
    fn take(library: &Library, mut part: Handle) -> Option<Datatype> {
        let datatype = Datatype::of(library, part);
        if !Self::of(library, part)?.is_predefined() {
            // SAFETY: the handle is ours to free, and a word has room for it.
            unsafe { library.ask::<u8, 0>(Query::Type_free, &[&raw mut part as usize]) };
        }
        datatype
    }
}

/// The arguments of a datatype's constructor, in their order.
struct Contents {
    combiner: i32,
    numbers: Vec<isize>,
    parts: Vec<Datatype>,
}

impl Contents {
    fn layout(&self, library: &Library) -> Option<Layout> {
        let (numbers, old) = (&self.numbers, self.parts.first()?);
        let in_bytes = matches!(self.combiner, HVECTOR | HINDEXED | HINDEXED_BLOCK | STRUCT);
        let unit = if in_bytes { 1 } else { old.extent };
        let count = numbers.first().copied().unwrap_or(0);
        let blocks = |block: &dyn Fn(usize) -> Layout| {
            Layout::Sequence((0..count as usize).map(block).collect())
        };
        Some(match self.combiner {
            DUP | RESIZED => old.elements(0, 1),
            CONTIGUOUS => old.elements(0, count),
            VECTOR | HVECTOR => {
                Layout::repeat(0, count, numbers[2] * unit, old.elements(0, numbers[1]).into())
            }
            INDEXED_BLOCK | HINDEXED_BLOCK => {
                blocks(&|at| old.elements(numbers[2 + at] * unit, numbers[1]))
            }
            INDEXED | HINDEXED | STRUCT => blocks(&|at| {
                let offset = numbers[1 + count as usize + at] * unit;
                self.parts.get(at).unwrap_or(old).elements(offset, numbers[1 + at])
            }),
            SUBARRAY => subarray(old, numbers, library.abi.order_c),
            _ => return None,
        })
    }
}

/// `numbers`: the rank, the sizes, the subarray's sizes, its starts and the order.
fn subarray(element: &Datatype, numbers: &[isize], order_c: i32) -> Layout {
    let rank = numbers[0] as usize;
    let is_row_major = numbers[1 + 3 * rank] == order_c as isize;
    let (mut layout, mut stride) = (element.elements(0, 1), element.extent);
    for dimension in (0..rank).map(|at| if is_row_major { rank - 1 - at } else { at }) {
        let [size, count, start] = [0, 1, 2].map(|list| numbers[1 + list * rank + dimension]);
        layout = Layout::repeat(start * stride, count, stride, layout.into());
        stride *= size;
    }
    layout
}
