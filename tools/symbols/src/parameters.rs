//! Which of a construct's entries each parameter of its kernel stands for.

use lighter_core::{Entry, MapType};

use crate::Declaration;
use crate::types::{Array, Kind};

fn fits(parameter: &Declaration, argument: &Entry, entries: &[Entry]) -> bool {
    let leads_on = |it: &Entry| it.map.contains(MapType::PTR_AND_OBJ) && it.base == argument.begin;
    let is_descriptor = entries.iter().any(leads_on);
    let has_size = parameter.of.size().is_none_or(|size| size == argument.size);
    match parameter.of.kind() {
        Kind::Structure(_) => true,
        Kind::Array(array) if array.has_descriptor => is_descriptor,
        Kind::Pointer(_) => is_descriptor,
        Kind::Array(_) if argument.map.contains(MapType::LITERAL) => false,
        Kind::Array(_) if !argument.map.contains(MapType::IMPLICIT) => !is_descriptor,
        Kind::Array(array) => has_size && !is_descriptor && may_take(&array, argument.size),
        _ => has_size && !is_descriptor,
    }
}

/// Whether the extents that are constants allow for so many bytes.
fn may_take(array: &Array, size: usize) -> bool {
    let mut counts = array.bounds.iter().filter_map(|bounds| bounds.count);
    let least = counts.try_fold(array.element.size().unwrap_or(1), usize::checked_mul);
    least.is_some_and(|least| size.is_multiple_of(least))
}

/// The parameter for each entry that is an argument, with that entry. An optimizer drops unused
/// parameters from the debug data, so each is given only if a single argument can be meant: the
/// same one whether they are matched from the first or from the last.
pub fn paired(parameters: &[Declaration], entries: &[Entry]) -> Vec<(Entry, Option<Declaration>)> {
    let arguments = entries.iter().filter(|entry| entry.map.contains(MapType::TARGET_PARAM));
    let mut pairs: Vec<_> = arguments.map(|&entry| (entry, None)).collect();
    let is_complete = parameters.len() == pairs.len();
    let is_for = |parameter, at: usize| is_complete || fits(parameter, &pairs[at].0, entries);
    let (mut rest, mut earlier) = (0..pairs.len(), 0..pairs.len());
    let firsts: Vec<_> = parameters.iter().map(|it| rest.find(|&at| is_for(it, at))).collect();
    let lasts: Vec<_> =
        parameters.iter().rev().map(|it| earlier.rfind(|&at| is_for(it, at))).collect();
    for ((parameter, first), last) in parameters.iter().zip(firsts).zip(lasts.into_iter().rev()) {
        // Arguments that the compiler adds come last, and are all passed by value.
        let is_added =
            |at: usize| pairs[at..].iter().all(|(it, _)| it.map.contains(MapType::LITERAL));
        if let Some((first, _)) =
            first.zip(last).filter(|&(first, last)| first == last || is_added(first))
        {
            pairs[first].1 = Some(parameter.clone());
        }
    }
    pairs
}
