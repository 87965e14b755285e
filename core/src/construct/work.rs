//! The copies that a construct has planned, and that its device has yet to make.

use super::POINTER;
use crate::device::{Batch, Launch, Patch, Transfer};
use crate::event::Direction;
use crate::storage::{Buffer, Full, List, Storage};
use crate::table::MappingState;
use crate::{DeviceAddr, DeviceRange, HostRange};

/// The lists of a [`Batch`].
pub(crate) struct Work<S: Storage> {
    pub uploads: List<S::Items, Transfer>,
    pub patches: List<S::Items, Patch>,
    pub fresh: List<S::Items, DeviceRange>,
    pub downloads: List<S::Items, Transfer>,
}

impl<S: Storage> Work<S> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.uploads.len() | self.patches.len() | self.downloads.len() == 0
    }

    /// Adds a copy of a part of a mapping, unless it is empty.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn copy(
        &mut self,
        direction: Direction,
        mapping: &MappingState,
        host: HostRange,
    ) -> Result<(), Full> {
        let transfer =
            Transfer { host: host.begin, device: mapping.translate(host.begin), size: host.size() };
        match direction {
            _ if host.is_empty() => Ok(()),
            Direction::ToDevice => self.uploads.add(transfer),
            Direction::ToHost => self.downloads.add(transfer),
        }
    }

    /// Sets the pointer at the start of `host`, and copies the rest of its descriptor, if any.
    #[inline]
    pub fn patch(
        &mut self,
        mapping: &MappingState,
        host: HostRange,
        value: DeviceAddr,
    ) -> Result<(), Full> {
        self.patches.add(Patch { at: mapping.translate(host.begin), value })?;
        let bounds = HostRange { begin: host.begin.offset(POINTER), ..host };
        self.copy(Direction::ToDevice, mapping, bounds)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.uploads.keep(0);
        self.patches.keep(0);
        self.fresh.keep(0);
        self.downloads.keep(0);
    }

    #[inline]
    pub fn batch<'a>(&'a self, launch: Option<Launch<'a>>) -> Batch<'a> {
        let Self { uploads, patches, fresh, downloads } = self;
        Batch { uploads, patches, fresh, launch, downloads }
    }
}
