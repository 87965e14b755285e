//! The descriptors of array sections that are not contiguous.
//!
//! `begin` points at a record for each dimension, outermost first, and a last one for the element.
//! For `int m[6][10]`, `m[1:2][3:3:2]` is `{1, 2, 40} {3, 3, 8} {0, 1, 4}` up to clang 22, with
//! offsets in elements, and `{40, 2, 40} {12, 3, 8} {0, 4, 1}` from 23 on, with offsets in bytes.

use lighter_core::strided::{Dim, Strided};
use lighter_core::{Entry, Error, HostAddr, MapType};
use lighter_runtime::Failure;

use crate::clauses::Given;

/// More dimensions than any array has.
const MOST_RECORDS: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
struct Record {
    offset: usize,
    count: usize,
    stride: usize,
}

/// The first element's distance from the base, its size, and the dimensions.
#[derive(Debug, PartialEq, Eq)]
struct Section {
    start: usize,
    element: usize,
    dims: [Dim; MOST_RECORDS],
    rank: usize,
}

/// Reads records until the element's. `size` is their number or, where clang 22 had no constant
/// for the innermost length, the bytes in that dimension; so it cannot be used to find the end.
fn read(size: usize, record: impl Fn(usize) -> Record) -> Option<Section> {
    let mut section = Section { start: 0, element: 0, dims: [Dim::default(); _], rank: 0 };
    let (mut outer, mut inner) = (Record::default(), record(0));
    let (mut in_bytes, mut outer_steps) = (0usize, 0usize);
    for rank in 1..MOST_RECORDS {
        let Record { offset, count, stride } = inner;
        section.dims[rank - 1] = Dim { count, from_pitch: stride, to_pitch: stride };
        in_bytes = in_bytes.wrapping_add(offset);
        // An outer offset counts rows, whose size shows only if the step is 1.
        outer_steps = outer_steps.wrapping_add(outer.offset.wrapping_mul(outer.stride));
        let last = record(rank);
        let element = last.count.checked_mul(last.stride)?;
        let ends = size == rank + 1 || Some(size) == count.checked_mul(element);
        if ends && last.offset == 0 && (last.count == 1 || last.stride == 1) {
            let by_element = outer_steps.wrapping_add(offset.wrapping_mul(element));
            let start = if last.count == 1 { by_element } else { in_bytes };
            return Some(Section { start, element, rank, ..section });
        }
        (outer, inner) = (inner, last);
    }
    None
}

/// The first element of a section in a structure. Its descriptor leaves the member's offset out,
/// but the parent's entry runs from the first element of its first member to that of its last.
fn first_in_structure(given: &Given<'_>, index: usize, element: usize) -> Option<HostAddr> {
    let parent_bits = given.bits(index) >> 48;
    let parent = given.entry(Some(parent_bits as usize - 1).filter(|&parent| parent < index)?);
    let whole = parent.begin.range(parent.size);
    let siblings =
        (0..given.count).filter(|&other| other != index && given.bits(other) >> 48 == parent_bits);
    if siblings.clone().any(|other| given.is_strided(other)) {
        return None;
    }
    let ranges =
        siblings.map(|other| given.entry(other)).map(|entry| entry.begin.range(entry.size));
    if !ranges.clone().any(|range| range.begin == whole.begin) {
        return Some(whole.begin);
    }
    (!ranges.clone().any(|range| range.end == whole.end)).then(|| HostAddr(whole.end.0 - element))
}

/// Calls `update` with the entry for a section's first byte, and the section's shape.
pub fn with(
    given: &Given<'_>,
    index: usize,
    update: impl FnOnce(Entry, &Strided<'_>) -> Result<(), Error>,
) -> Result<(), Failure> {
    let entry = given.entry(index);
    if entry.size == 0 {
        return Ok(());
    }
    entry.check()?;
    let refuse = |why| Failure::section(entry.name, why);
    // SAFETY: the compiler's records go on until that of the element, where `read` stops.
    let record = |at: usize| unsafe { (entry.begin.0 as *const Record).add(at).read_unaligned() };
    let Section { start, element, mut dims, rank } =
        read(entry.size, record).ok_or_else(|| refuse("its descriptor has no end"))?;
    let begin = match entry.map.contains(MapType::MEMBER) {
        true => first_in_structure(given, index, element).ok_or_else(|| {
            refuse(
                "the compiler does not say where the member lies; give it a directive of its own",
            )
        })?,
        false => entry.base.offset(start),
    };
    if dims[..rank].iter().any(|dim| (dim.count | dim.from_pitch).cast_signed() < 0) {
        return Err(refuse("it has a negative length or stride"));
    }
    Ok(update(Entry { begin, ..entry }, &Strided::simplified(element, &mut dims[..rank]))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start, the element's size and each dimension's count. It fails on reading too far.
    fn parse(size: usize, records: &[[usize; 3]]) -> (usize, usize, Vec<usize>) {
        let record = |at: usize| Record {
            offset: records[at][0],
            count: records[at][1],
            stride: records[at][2],
        };
        let Section { start, element, dims, rank } = read(size, record).unwrap();
        (start, element, dims[..rank].iter().map(|dim| dim.count).collect())
    }

    #[test]
    fn both_forms_give_the_same_section() {
        let expected = (52, 4, vec![2, 3]);
        assert_eq!(parse(3, &[[1, 2, 40], [3, 3, 8], [0, 1, 4]]), expected);
        assert_eq!(parse(3, &[[40, 2, 40], [12, 3, 8], [0, 4, 1]]), expected);
    }

    #[test]
    fn a_size_in_bytes_is_not_taken_for_the_number_of_records() {
        assert_eq!(parse(12, &[[3, 3, 8], [0, 1, 4]]), (12, 4, vec![3]));
        assert_eq!(parse(3, &[[3, 3, 2], [0, 1, 1]]), (3, 1, vec![3]));
    }

    #[test]
    fn a_dimension_of_one_is_not_taken_for_the_element() {
        assert_eq!(
            parse(4, &[[1, 3, 224], [0, 1, 32], [3, 2, 4], [0, 1, 4]]),
            (236, 4, vec![3, 1, 2])
        );
    }
}
