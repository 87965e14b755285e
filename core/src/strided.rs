//! Regularly spaced runs of bytes: array sections and `omp_target_memcpy_rect` volumes.

/// One dimension of a [`Strided`] copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim {
    /// The number of steps.
    pub count: usize,
    /// Bytes for each step at the source.
    pub from_pitch: usize,
    /// Bytes for each step at the destination.
    pub to_pitch: usize,
}

impl Dim {
    const SINGLE: Self = Self { count: 1, from_pitch: 0, to_pitch: 0 };
}

/// Runs of `run` bytes, one at each step of every dimension.
///
/// ```
/// use lighter_core::strided::{Dim, Strided};
///
/// // m[0:3][0:2] of `int m[3][10]`
/// let mut dims = [(3, 40), (2, 4)].map(|(count, p)| Dim { count, from_pitch: p, to_pitch: p });
/// let shape = Strided::simplified(4, &mut dims);
/// assert_eq!((shape.run, shape.dims.len(), shape.size()), (8, 1, 24));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided<'a> {
    /// Contiguous bytes.
    pub run: usize,
    /// Outermost first.
    pub dims: &'a [Dim],
}

impl<'a> Strided<'a> {
    /// A single run.
    pub const fn contiguous(size: usize) -> Self {
        Self { run: size, dims: &[] }
    }

    /// The same bytes as `run` and `dims` describe, in the fewest dimensions and the longest runs.
    pub fn simplified(mut run: usize, dims: &'a mut [Dim]) -> Self {
        if run == 0 || dims.iter().any(|dim| dim.count == 0) {
            return Self::contiguous(0);
        }
        let mut first = dims.len();
        for index in (0..dims.len()).rev() {
            let dim = dims[index];
            // What would overflow stays apart, so that `source_extent` still finds it.
            let joined = |Dim { count, from_pitch, to_pitch }| {
                let follows = count.checked_mul(from_pitch) == Some(dim.from_pitch)
                    && count.checked_mul(to_pitch) == Some(dim.to_pitch);
                count.checked_mul(dim.count).filter(|_| follows)
            };
            let inner = dims.get_mut(first);
            let bytes = Dim { count: run, from_pitch: 1, to_pitch: 1 };
            match (joined(inner.as_deref().copied().unwrap_or(bytes)), inner) {
                _ if dim.count == 1 => {}
                (Some(count), None) => run = count,
                (Some(count), Some(inner)) => inner.count = count,
                _ => {
                    first -= 1;
                    dims[first] = dim;
                }
            }
        }
        Self { run, dims: &dims[first..] }
    }

    /// The number of bytes that are copied.
    pub fn size(&self) -> usize {
        self.dims.iter().fold(self.run, |size, dim| size.saturating_mul(dim.count))
    }

    /// The distance from the first source byte to one past the last, unless that overflows.
    pub fn source_extent(&self) -> Option<usize> {
        self.dims.iter().try_fold(self.run, |extent, dim| {
            extent.checked_add(dim.count.saturating_sub(1).checked_mul(dim.from_pitch)?)
        })
    }

    /// Calls `visit` with the source offset, the destination offset and the innermost dimension
    /// of each two-dimensional slice.
    pub fn planes<E>(
        &self,
        mut visit: impl FnMut(usize, usize, Dim) -> Result<(), E>,
    ) -> Result<(), E> {
        let (&rows, outer) = self.dims.split_last().unwrap_or((&Dim::SINGLE, &[]));
        walk(outer, 0, 0, &mut |from, to| visit(from, to, rows))
    }

    /// Calls `visit` with the source offset and the destination offset of each run.
    pub fn runs<E>(&self, mut visit: impl FnMut(usize, usize) -> Result<(), E>) -> Result<(), E> {
        walk(self.dims, 0, 0, &mut visit)
    }
}

fn walk<E>(
    dims: &[Dim],
    from: usize,
    to: usize,
    visit: &mut impl FnMut(usize, usize) -> Result<(), E>,
) -> Result<(), E> {
    let Some((dim, inner)) = dims.split_first() else { return visit(from, to) };
    (0..dim.count).try_for_each(|step| {
        walk(inner, from + step * dim.from_pitch, to + step * dim.to_pitch, visit)
    })
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    fn dim(count: usize, from_pitch: usize, to_pitch: usize) -> Dim {
        Dim { count, from_pitch, to_pitch }
    }

    fn bytes(shape: Strided<'_>) -> Vec<(usize, usize)> {
        let mut pairs = Vec::new();
        let add = |from, to| {
            pairs.extend((0..shape.run).map(|i| (from + i, to + i)));
            Ok::<(), ()>(())
        };
        shape.runs(add).unwrap();
        pairs
    }

    #[test]
    fn whole_rows_become_one_run() {
        let mut dims = [dim(3, 32, 32), dim(1, 999, 7), dim(8, 4, 4)];
        assert_eq!(Strided::simplified(4, &mut dims), Strided::contiguous(96));
    }

    #[test]
    fn simplifying_hides_no_overflow() {
        for mut dims in [[dim(1, 0, 0), dim(1 << 62, 4, 4)], [dim(1 << 62, 32, 32), dim(4, 8, 8)]] {
            assert_eq!(Strided::simplified(4, &mut dims).source_extent(), None);
        }
    }

    #[test]
    fn simplifying_keeps_every_byte() {
        let pitches = [2, 4, 6, 12];
        let choices: Vec<Dim> = (0..4)
            .flat_map(|n| pitches.into_iter().flat_map(move |p| [dim(n, p, p), dim(n, p, 2 * p)]))
            .collect();
        for &outer in &choices {
            for &inner in &choices {
                let mut dims = [dim(2, 36, 36), outer, inner];
                let expected = bytes(Strided { run: 2, dims: &dims });
                assert_eq!(bytes(Strided::simplified(2, &mut dims)), expected);
            }
        }
    }
}
