//! Reads the records that describe an array section that is not contiguous.
//!
//! There is one for each dimension, outermost first, and a last one for the element. For
//! `int m[6][10]`, `m[1:2][3:3:2]` is `{1, 2, 40} {3, 3, 8} {0, 1, 4}` up to clang 22, with offsets
//! in elements, and `{40, 2, 40} {12, 3, 8} {0, 4, 1}` from 23 on, with offsets in bytes.

use lighter_core::strided::{Dim, Strided};

use super::compiler::Clang;

/// More dimensions than any array has.
const MOST_RECORDS: usize = 32;
pub const MALFORMED: &str =
    "the compiler's descriptor for it is malformed. Give it a directive of its own";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Record {
    offset: usize,
    count: usize,
    stride: usize,
}

/// The first element's distance from the base, its size, and the dimensions.
#[derive(Debug, PartialEq, Eq)]
pub struct Section {
    pub start: usize,
    pub element: usize,
    pub dims: [Dim; MOST_RECORDS],
    pub rank: usize,
}

impl Section {
    pub fn shape(&mut self) -> Strided<'_> {
        Strided::simplified(self.element, &mut self.dims[..self.rank])
    }
}

/// What comes with the records.
#[derive(Clone, Copy)]
pub struct DescriptorHints {
    /// The number of records; or, where a clang before 23 had no constant for the innermost
    /// length, the bytes in that dimension.
    pub size: usize,
    /// Whether all of the directive's sizes are constants.
    pub is_constant: bool,
    pub clang: Clang,
}

impl DescriptorHints {
    /// Whether `size` is known to be the number of records.
    pub fn is_count(self) -> bool {
        self.is_constant || self.clang.is_before(23) == Some(false)
    }

    /// Whether `last`, which follows `rank` records that end in `inner`, describes the element.
    fn ends(self, rank: usize, inner: Record, last: Record, next: impl Fn() -> Record) -> bool {
        let (counted, is_old) = (self.size == rank + 1, self.clang.is_before(23));
        if last.offset != 0 || (last.count != 1 && last.stride != 1) {
            return false;
        }
        if self.is_count() {
            return counted;
        }
        if last.count != 1 {
            // Either clang 23's element, or as many one-byte elements as the size says.
            return counted && !(is_old == Some(true) && last.count == self.size);
        }
        // An innermost `[0:1]` looks just like the element, which then follows. The next record
        // is read only where that is possible and would change the result.
        let may_go_on = self.size == last.stride || self.size == rank + 2;
        let matters = inner.offset != 0 && inner.stride != last.stride;
        let fits = counted || inner.count.checked_mul(last.stride) == Some(self.size);
        fits && !(may_go_on && matters && next() == last)
    }

    /// Whether offsets are in bytes. With one-byte elements both forms end alike.
    fn in_bytes(self, dims: &[Record], last: Record) -> Result<bool, &'static str> {
        if (last.count, last.stride) != (1, 1) {
            return Ok(last.count != 1);
        }
        // In bytes, an offset skips whole rows, each as long at least as what is taken from it.
        let within_a_row = dims.windows(2).any(|pair| {
            let Record { offset, count, stride } = pair[1];
            let reach = count.saturating_sub(1).saturating_mul(stride).saturating_add(offset);
            (1..=reach).contains(&pair[0].offset)
        });
        if within_a_row || dims.iter().rev().skip(1).all(|outer| outer.offset == 0) {
            return Ok(false);
        }
        self.clang.is_before(23).map(|is_old| !is_old).ok_or(
            "clang 22 and 23 mean different things by its descriptor, and the binary does not say \
             which built it. Build it with one compiler, and keep its .comment section",
        )
    }
}

/// Reads records until the element's.
pub fn read(
    hints: DescriptorHints,
    record: impl Fn(usize) -> Record,
) -> Result<Section, &'static str> {
    let mut records = [Record::default(); MOST_RECORDS];
    for rank in 1..if hints.is_count() { hints.size.min(MOST_RECORDS) } else { MOST_RECORDS } {
        (records[rank - 1], records[rank]) = (record(rank - 1), record(rank));
        if hints.ends(rank, records[rank - 1], records[rank], || record(rank + 1)) {
            return section(hints, &records[..rank], records[rank]);
        }
    }
    Err(MALFORMED)
}

fn section(
    hints: DescriptorHints,
    records: &[Record],
    last: Record,
) -> Result<Section, &'static str> {
    if records.iter().any(|record| (record.count | record.stride).cast_signed() < 0) {
        return Err("it has a negative length or stride");
    }
    let (element, rank) = (last.count * last.stride, records.len());
    let in_bytes = hints.in_bytes(records, last)?;
    let mut section = Section { start: 0, element, dims: [Dim::default(); _], rank };
    for (index, &Record { offset, count, stride }) in records.iter().enumerate() {
        // An outer offset counts rows, whose size shows only if the step is 1.
        let unit = if index + 1 == rank { element } else { stride };
        let bytes = if in_bytes { offset } else { offset.wrapping_mul(unit) };
        section.start = section.start.wrapping_add(bytes);
        section.dims[index] = Dim { count, from_pitch: stride, to_pitch: stride };
    }
    Ok(section)
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNKNOWN: Clang = Clang(None);
    const V22: Clang = Clang(Some((22, 22)));
    const V23: Clang = Clang(Some((23, 23)));

    /// The start, the element's size and each dimension's count. It panics on reading too far.
    fn parse(hints: DescriptorHints, records: &[[usize; 3]]) -> Option<(usize, usize, Vec<usize>)> {
        let record = |at: usize| {
            let [offset, count, stride] = records[at];
            Record { offset, count, stride }
        };
        let Section { start, element, dims, rank } = read(hints, record).ok()?;
        Some((start, element, dims[..rank].iter().map(|dim| dim.count).collect()))
    }

    fn varying(size: usize, clang: Clang) -> DescriptorHints {
        DescriptorHints { size, is_constant: false, clang }
    }

    fn constant(size: usize, clang: Clang) -> DescriptorHints {
        DescriptorHints { size, is_constant: true, clang }
    }

    #[test]
    fn both_forms_give_the_same_section() {
        let expected = Some((52, 4, vec![2, 3]));
        for hints in [constant(3, UNKNOWN), varying(3, UNKNOWN), varying(3, V22), varying(3, V23)] {
            assert_eq!(parse(hints, &[[1, 2, 40], [3, 3, 8], [0, 1, 4]]), expected);
            assert_eq!(parse(hints, &[[40, 2, 40], [12, 3, 8], [0, 4, 1]]), expected);
        }
    }

    #[test]
    fn a_size_in_bytes_is_not_taken_for_the_number_of_records() {
        assert_eq!(parse(varying(12, V22), &[[3, 3, 8], [0, 1, 4]]), Some((12, 4, vec![3])));
        assert_eq!(parse(varying(4, V22), &[[3, 1, 4], [0, 1, 4]]), Some((12, 4, vec![1])));
        let rows = [[1, 2, 10], [0, 2, 1], [0, 1, 1]];
        assert_eq!(parse(varying(2, V22), &rows), Some((10, 1, vec![2, 2])));
    }

    #[test]
    fn a_dimension_of_one_is_not_taken_for_the_element() {
        let middle = [[1, 3, 224], [0, 1, 32], [3, 2, 4], [0, 1, 4]];
        let innermost = [[1, 2, 80], [1, 1, 20], [0, 1, 4], [0, 1, 4]];
        for hints in [constant(4, V22), varying(4, V22)] {
            assert_eq!(parse(hints, &middle), Some((236, 4, vec![3, 1, 2])));
            assert_eq!(parse(hints, &innermost), Some((100, 4, vec![2, 1, 1])));
        }
    }

    #[test]
    fn one_byte_elements_go_by_the_records_or_the_compiler_and_never_by_a_guess() {
        let start = |clang, outer| {
            parse(constant(3, clang), &[[outer, 2, 10], [3, 3, 2], [0, 1, 1]]).map(|found| found.0)
        };
        assert_eq!([V22, V23, UNKNOWN].map(|clang| start(clang, 10)), [Some(103), Some(13), None]);
        assert_eq!([0, 1].map(|outer| start(UNKNOWN, outer)), [Some(3), Some(13)]);
    }

    #[test]
    fn a_counted_descriptor_without_an_element_is_refused_at_its_end() {
        assert_eq!(parse(constant(2, V22), &[[1, 2, 40], [3, 3, 8]]), None);
        assert_eq!(parse(constant(1, V22), &[]), None);
    }
}
