//! The descriptors of strided sections, from the compiler's records to the bytes that are copied.

#![no_main]

#[path = "../../abi/src/omptarget/records.rs"]
mod records;

use lighter_core::strided::{Dim, Strided};
use lighter_model::Dice;
use records::{DescriptorHints, Record, Section};

/// What `records` asks about the compiler: its major version, if that is known.
mod compiler {
    #[derive(Clone, Copy)]
    pub struct Clang(pub Option<u32>);

    impl Clang {
        pub fn is_before(self, major: u32) -> Option<bool> {
            self.0.map(|own| own < major)
        }
    }
}

/// It panics on reading past the end of `words`.
fn read(
    size: usize,
    is_constant: bool,
    clang: Option<u32>,
    words: &[[usize; 3]],
) -> Option<Section> {
    // SAFETY: a record is three words, as the compiler lays it out.
    let record = |at: usize| unsafe { std::mem::transmute::<[usize; 3], Record>(words[at]) };
    records::read(DescriptorHints { size, is_constant, clang: compiler::Clang(clang) }, record).ok()
}

/// The source and destination offset of each byte, if there are few.
fn bytes(shape: Strided<'_>) -> Option<Vec<(usize, usize)>> {
    let steps =
        shape.dims.iter().fold(shape.run.max(1), |n, dim| n.saturating_mul(dim.count.max(1)));
    let is_near = |dim: &Dim| dim.count < 2 || dim.from_pitch.max(dim.to_pitch) < 1 << 48;
    (steps <= 512 && shape.dims.iter().all(is_near)).then_some(())?;
    let (mut by_runs, mut by_planes) = (Vec::new(), Vec::new());
    let run = |from: usize, to: usize| (0..shape.run).map(move |at| (from + at, to + at));
    let Ok(()) = shape.runs(|from, to| {
        by_runs.extend(run(from, to));
        Ok::<_, std::convert::Infallible>(())
    });
    let Ok(()) = shape.planes(|from, to, rows| {
        let row = |row| run(from + row * rows.from_pitch, to + row * rows.to_pitch);
        by_planes.extend((0..rows.count).flat_map(row));
        Ok::<_, std::convert::Infallible>(())
    });
    assert_eq!((&by_runs, by_runs.len()), (&by_planes, shape.size()));
    Some(by_runs)
}

/// Simplifying changes no byte, and hides no overflow.
fn simplify(run: usize, dims: &[Dim]) {
    let (given, mut copy) = (Strided { run, dims }, dims.to_vec());
    let simple = Strided::simplified(run, &mut copy);
    if run == 0 || dims.iter().any(|dim| dim.count == 0) {
        return assert_eq!(simple.size(), 0);
    }
    assert_eq!((simple.source_extent(), simple.size()), (given.source_extent(), given.size()));
    if let Some(expected) = bytes(given) {
        assert_eq!(simple.source_extent(), expected.iter().map(|(from, _)| from + 1).max());
        assert_eq!(bytes(simple), Some(expected));
    }
}

/// What clang writes for a section of a real array reads back as that section.
fn round_trip(dice: &mut Dice<'_>) {
    let (element, in_bytes) = (dice.pick(&[4, 8, 2, 24]), dice.one_in(2));
    let last = if in_bytes { [0, element, 1] } else { [0, 1, element] };
    let (mut records, mut dims, mut start, mut row) = (vec![last], Vec::new(), 0, element);
    for level in 0..=dice.below(4) {
        // Up to clang 22, only the innermost dimension can have both an offset and a step.
        let (first, count) = (dice.below(4), 1 + dice.below(4));
        let step = if in_bytes || level == 0 || first == 0 { 1 + dice.below(3) } else { 1 };
        records.insert(0, [if in_bytes { first * row } else { first }, count, step * row]);
        dims.insert(0, Dim { count, from_pitch: step * row, to_pitch: step * row });
        start += first * row;
        row *= first + count * step + 1;
    }
    let clang = dice.pick(&[None, Some(if in_bytes { 23 } else { 22 })]);
    let section = read(records.len(), true, clang, &records).expect("it is well formed");
    let shape = Strided { run: section.element, dims: &section.dims[..section.rank] };
    assert_eq!((section.start, shape), (start, Strided { run: element, dims: &dims }));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let dice = &mut Dice::new(input);
    round_trip(dice);
    let mut number = || if dice.one_in(8) { dice.below(usize::MAX) } else { dice.below(25) };
    let dims = [(); 3].map(|()| Dim { count: number(), from_pitch: number(), to_pitch: number() });
    simplify(number(), &dims);
    let (size, records) = (number(), [(); 33].map(|()| [number(), number(), number()]));
    let clang = dice.pick(&[None, Some(22), Some(23)]);
    if let Some(mut section) = read(size, dice.one_in(2), clang, &records) {
        simplify(section.element, &section.dims[..section.rank]);
        let size = Strided { run: section.element, dims: &section.dims[..section.rank] }.size();
        assert_eq!(section.shape().size(), size);
    }
});
