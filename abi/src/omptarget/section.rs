//! Updates of array sections that are not contiguous.

use lighter_core::{Entry, HostAddr, MapType};
use lighter_os::pages;
use lighter_runtime::Failure;
use lighter_runtime::device::Device;

use super::map_args::{Arrays, MapArgs};
use super::records::{self, DescriptorHints, MALFORMED, Record, Section};

/// Refuses a section whose descriptor the compiler has put in another entry, leaving this one to
/// point at the data. clang does that after a lone member of a structure, and before 22 in or
/// after any member.
fn check(args: MapArgs<'_>, index: usize, device: &Device) -> Result<(), Failure> {
    let (entry, origin) = (args.entry(index), args.origin());
    let after_member = (0..=index).any(|at| args.entry(at).map.contains(MapType::MEMBER));
    let why = if after_member && origin.clang.is_before(22).unwrap_or(entry.size < 2) {
        "clang before 22 emits a malformed descriptor for a section in or after a member of a \
         structure. Name it through a pointer in a directive of its own, or use clang 22 or later"
    } else if device.engine.mapping_at(entry.begin).is_some_and(|data| data.base == entry.base) {
        MALFORMED
    } else {
        return Ok(());
    };
    Err(refusal(args, index, why))
}

fn refusal(args: MapArgs<'_>, index: usize, why: &str) -> Failure {
    // SAFETY: the name is from a compiler's arrays, as `MapArgs::new` demands.
    unsafe { Failure::section(args.entry(index).name, why) }
}

/// Whether the entry may be one that points at its data in place of its descriptor.
fn may_point_at_data(index: usize, entry: &Entry) -> bool {
    index > 0 && entry.begin >= entry.base
}

/// Whether an entry that points at its data has nothing to update. The descriptor takes the place
/// of a later entry's address, so that holds only for the last. Even there it is stored past the
/// end of its array, which must not be the start of the sizes or the mappers.
fn is_harmless(args: MapArgs<'_>, index: usize, device: &Device) -> bool {
    let entry = args.entry(index);
    let is_absent = [entry.base, entry.begin].iter().all(|&addr| !device.engine.is_present(addr));
    let is_optional = !entry.map.contains(MapType::PRESENT);
    let Arrays { begins, sizes, mappers, .. } = *args.arrays();
    let overwritten = begins.wrapping_add(args.count()).addr();
    let is_last =
        index + 1 == args.count() && ![sizes.addr(), mappers.addr()].contains(&overwritten);
    may_point_at_data(index, &entry) && is_last && is_optional && is_absent
}

/// The record at `addr`, or zeros if that is `doubtful` and cannot be read.
fn record_at(addr: HostAddr, doubtful: bool) -> Record {
    let ends = [addr, addr.offset(size_of::<Record>() - 1)];
    if doubtful && !ends.iter().all(|end| pages::is_readable(end.0)) {
        return Record::default();
    }
    // SAFETY: the compiler's records go on until that of the element. They are on the caller's
    // stack, so the one after it, which `records::read` may compare, is readable too. Anything
    // else has just been probed.
    unsafe { (addr.0 as *const Record).read_unaligned() }
}

/// The first element of a section in a structure. Its descriptor leaves the member's offset out,
/// but the parent's entry runs from the first element of its first member to that of its last.
fn first_in_structure(args: MapArgs<'_>, index: usize, element: usize) -> Option<HostAddr> {
    let parent = args.entry(args.parent(index).filter(|&parent| parent < index)?);
    let whole = parent.begin.range(parent.size);
    let siblings = (0..args.count())
        .filter(|&other| other != index && args.parent(other) == args.parent(index));
    if siblings.clone().any(|other| args.is_strided(other)) {
        return None;
    }
    let ranges = siblings.map(|other| args.entry(other)).map(|entry| entry.begin.range(entry.size));
    if !ranges.clone().any(|range| range.begin == whole.begin) {
        return Some(whole.begin);
    }
    (!ranges.clone().any(|range| range.end == whole.end)).then(|| HostAddr(whole.end.0 - element))
}

/// The entry for a section's first byte, and the section; `None` if there is nothing to update.
/// Only the table of `device` can show that an entry points at data in place of its descriptor.
pub fn read(
    args: MapArgs<'_>,
    index: usize,
    device: &Device,
) -> Result<Option<(Entry, Section)>, Failure> {
    check(args, index, device)?;
    let (entry, origin) = (args.entry(index), args.origin());
    let refuse = |why| refusal(args, index, why);
    if entry.size == 0 {
        return Ok(None);
    }
    entry.check()?;
    let is_constant = origin.addresses.contains(&args.arrays().sizes.addr());
    let hints = DescriptorHints { size: entry.size, is_constant, clang: origin.clang };
    let doubtful = may_point_at_data(index, &entry) && !hints.is_count();
    let record = |at: usize| record_at(entry.begin.offset(at * size_of::<Record>()), doubtful);
    let section @ Section { start, element, .. } = match records::read(hints, record) {
        Err(MALFORMED) if is_harmless(args, index, device) => return Ok(None),
        section => section.map_err(refuse)?,
    };
    let begin = match entry.map.contains(MapType::MEMBER) {
        true => first_in_structure(args, index, element).ok_or_else(|| {
            refuse(
                "the compiler does not say where the member lies; give it a directive of its own",
            )
        })?,
        false => entry.base.offset(start),
    };
    Ok(Some((Entry { begin, ..entry }, section)))
}
