//! Finds objects by name and instructions by offset, in logarithmic time.

use std::collections::BTreeMap;

use lighter_image::ImageError;

use crate::{Blob, Object, Subroutine};

/// How many names an error offers in place of an unknown one.
const NAMES_OFFERED: usize = 20;

/// A blob, sorted for look-ups.
#[derive(Debug)]
pub struct Index<'a> {
    /// In order of their bases.
    objects: Vec<Sorted<'a>>,
    /// For each name: its object, and where its code starts in the kernel if it has any.
    names: BTreeMap<&'a str, (&'a Object, Option<u32>)>,
}

#[derive(Debug)]
struct Sorted<'a> {
    object: &'a Object,
    /// In order of their first indices.
    subroutines: Vec<&'a Subroutine>,
}

/// The vISA instruction that some machine code belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position<'a> {
    /// The offset that was asked for, from the start of the kernel.
    pub offset: u32,
    /// The kernel or stack-call function.
    pub object: &'a Object,
    /// The subroutine, if it is in one.
    pub subroutine: Option<&'a Subroutine>,
    /// The instruction's index in the object; `None` in the prologue.
    pub index: Option<u32>,
}

impl<'a> Index<'a> {
    /// Sorts a blob.
    pub fn new(blob: &'a Blob) -> Self {
        let mut objects: Vec<_> = blob.objects.iter().map(Sorted::new).collect();
        objects.sort_by_key(|sorted| sorted.object.base);
        let mut names = BTreeMap::new();
        for object in &blob.objects {
            names.entry(&*object.name).or_insert((object, Some(object.base)));
        }
        for sorted @ Sorted { object, subroutines } in &objects {
            let starts = object.gen_to_visa().filter_map(|row| {
                sorted.subroutine(row.visa).map(|subroutine| (subroutine, Some(row.offset)))
            });
            for (subroutine, start) in starts.chain(subroutines.iter().map(|&each| (each, None))) {
                names.entry(&*subroutine.name).or_insert((*object, start));
            }
        }
        Self { objects, names }
    }

    /// The object that has this name, or else a subroutine of this name.
    pub fn object(&self, name: &str) -> Result<&'a Object, ImageError> {
        self.find(name).map(|(object, _)| object)
    }

    /// What lies `offset` bytes past the start of a kernel, function or subroutine.
    pub fn at(&self, name: &str, offset: u64) -> Result<Position<'a>, ImageError> {
        let start = self.find(name)?.1;
        let start = start.ok_or_else(|| ImageError(format!("{name} has no machine code")))?;
        let position = || self.position(start.checked_add(offset.try_into().ok()?)?);
        position()
            .ok_or_else(|| ImageError(format!("{name}+{offset:#x} is past the end of the code")))
    }

    fn position(&self, offset: u32) -> Option<Position<'a>> {
        let started = self.objects.partition_point(|sorted| sorted.object.base <= offset);
        let sorted = self.objects[..started].last()?;
        let (object, rows) = (sorted.object, &sorted.object.index_map);
        let passed = rows.partition_point(|row| row.offset <= offset - object.base);
        let index = rows[..passed].last().map(|row| row.visa);
        let subroutine = index.and_then(|index| sorted.subroutine(index));
        // The last row is where the code ends.
        (passed < rows.len()).then_some(Position { offset, object, subroutine, index })
    }

    fn find(&self, name: &str) -> Result<(&'a Object, Option<u32>), ImageError> {
        self.names.get(name).copied().ok_or_else(|| {
            let known =
                self.names.keys().copied().take(NAMES_OFFERED).collect::<Vec<_>>().join(", ");
            ImageError(format!(
                "no kernel, function or subroutine is named {name} (names: {known})"
            ))
        })
    }
}

impl<'a> Sorted<'a> {
    fn new(object: &'a Object) -> Self {
        let mut subroutines: Vec<_> = object.subroutines.iter().collect();
        subroutines.sort_by_key(|subroutine| subroutine.first);
        Self { object, subroutines }
    }

    fn subroutine(&self, index: u32) -> Option<&'a Subroutine> {
        let started = self.subroutines.partition_point(|subroutine| subroutine.first <= index);
        self.subroutines[..started].last().copied().filter(|subroutine| index <= subroutine.last)
    }
}
