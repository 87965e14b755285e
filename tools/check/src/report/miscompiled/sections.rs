//! Array sections of which other elements move than those that are written.

use lighter_core::MapType;
use lighter_symbols::Declarations;
use lighter_symbols::descriptor::Descriptor;
use lighter_symbols::item::{self, Triplet};

use super::text::Directive;
use super::{Fault, Received};
use crate::report::{Reports, Step, source};
use crate::shadow;

/// A list item.
pub struct Item {
    /// As the compiler spells it, with macros expanded.
    pub text: String,
    /// The line of its declaration.
    line: u32,
    is_contiguous: bool,
    /// That of a Fortran array.
    descriptor: Option<Descriptor>,
    /// Whether it is in `use_device_addr`, and its descriptor has a symbol.
    is_static_address: bool,
}

/// The name before the last subscripts, and those.
fn subscripts(item: &str) -> Option<(&str, Vec<&str>)> {
    item::parts(item)?.pop().map(|part| (part.path, part.subscripts))
}

fn is(text: &str, number: isize) -> bool {
    text.trim_matches(['(', ')']).parse() == Ok(number)
}

fn has_step(triplet: &Triplet<'_>) -> bool {
    !triplet.step.is_empty() && !is(triplet.step, 1)
}

/// Whether a dimension of a C section leaves elements out between its first and its last.
fn skips(subscript: &&str) -> bool {
    Triplet::of(subscript).is_some_and(|it| has_step(&it) && !is(it.extent, 1))
}

const IN_A_LOOP: &str =
    "update each contiguous piece by itself, in a loop, or one range that holds them all";

impl Reports {
    pub(super) fn items(&mut self, received: &Received<'_>) -> Vec<Item> {
        let mut items = Vec::new();
        for entry in received.given {
            let is_data = entry.map.contains(MapType::PTR_AND_OBJ);
            let name = self.spelling(entry, received.given);
            let Some(variable) = name.and_then(|name| self.variable_of(name)) else { continue };
            items.push(Item {
                text: variable.expression.clone(),
                line: variable.line,
                is_contiguous: received.contiguous.iter().any(|other| other.name == entry.name),
                descriptor: is_data.then(|| Descriptor::read(entry.base.0, shadow::word)).flatten(),
                is_static_address: is_data
                    && entry.map.contains(MapType::RETURN_PARAM)
                    && self.object_at(entry.base.0).is_some(),
            });
        }
        items
    }

    /// The faults of a `target update` in C or C++.
    pub(super) fn clang_sections(
        &self,
        items: &[Item],
        directive: Option<&Directive>,
        version: u32,
        step: Step,
    ) -> Vec<Fault> {
        let written = directive.into_iter().flat_map(Directive::motions);
        let widened = written.filter_map(|written| self.widened(written, items, step));
        widened.chain(items.iter().filter_map(|item| misplaced(item, version))).collect()
    }

    /// clang drops an inner dimension that it takes for whole, and then leaves it out of the name.
    fn widened(&self, written: &str, items: &[Item], step: Step) -> Option<Fault> {
        let (path, all) = subscripts(written)?;
        let rank = |item: &Item| {
            subscripts(&item.text).filter(|(own, _)| *own == path).map(|(_, own)| own.len())
        };
        let (kept, item) = items
            .iter()
            .filter_map(|item| Some((rank(item)?, item)))
            .max_by_key(|&(kept, _)| kept)?;
        let dropped = all.get(kept..).filter(|dropped| !dropped.is_empty() && kept > 0)?;
        let file = self.directive_at(step)?.path;
        let declaration =
            source::lines(file.as_ref(), item.line).and_then(|mut lines| lines.next());
        let declaration = declaration.unwrap_or_default().replace(' ', "");
        let is_whole = |subscript: &&str| {
            Triplet::of(subscript).is_some_and(|Triplet { start, extent, .. }| {
                // A constant length that is not the row's would have been kept.
                let is_row = extent.is_empty()
                    || !extent.contains(char::is_lowercase)
                    || declaration.contains(&format!("[{}]", extent.replace(' ', "")));
                (start.is_empty() || is(start, 0)) && is_row
            })
        };
        (!dropped.iter().all(is_whole)).then(|| Fault {
            item: written.into(),
            effect: format!(
                "moves whole rows for `{written}`, since an inner bound is not a constant"
            ),
            help: "update each row's part by itself, in a loop".into(),
        })
    }
}

fn misplaced(item: &Item, version: u32) -> Option<Fault> {
    let (text, (path, all)) = (&item.text, subscripts(&item.text)?);
    let (_, outer) = all.split_last()?;
    let is_offset = |subscript: &&str| {
        Triplet::of(subscript)
            .is_some_and(|it| has_step(&it) && !it.start.is_empty() && !is(it.start, 0))
    };
    let is_plain = |subscript: &&str| Triplet::of(subscript).is_none();
    let (effect, help) = match version {
        _ if item.is_contiguous && all.iter().any(skips) => {
            (format!("ignores the step of `{text}`, and moves adjacent elements"), IN_A_LOOP.into())
        }
        _ if item.is_contiguous => return None,
        ..=22 if outer.iter().any(is_offset) => {
            (format!("multiplies the first row of `{text}` by its step"), IN_A_LOOP.into())
        }
        22 | 23 if outer.iter().any(|it| is_plain(it) && !is(it, 0)) => {
            let section =
                |it: &&str| if is_plain(it) { format!("[{it}:1]") } else { format!("[{it}]") };
            let fixed: String = all.iter().map(section).collect();
            (
                format!("ignores the plain subscript in `{text}`, and takes 0 for it"),
                format!("write `{path}{fixed}`"),
            )
        }
        _ => return None,
    };
    Some(Fault { item: text.clone(), effect, help })
}

/// flang takes a dimension with a plain subscript for one of extent 1, in the strides of the rest.
pub fn misaddressed(items: &[Item]) -> impl Iterator<Item = Fault> {
    items.iter().filter_map(|Item { text, descriptor, .. }| {
        let (path, all) = subscripts(text)?;
        let dimensions = all.iter().zip(&descriptor.as_ref()?.dimensions);
        let mut later = dimensions.skip_while(|(it, _)| Triplet::of(it).is_some()).skip(1);
        let is_offset = later.any(|(subscript, dimension)| {
            let start = Triplet::of(subscript).map_or(*subscript, |it| it.start);
            !start.is_empty() && !is(start, dimension.lower)
        });
        let section = |it: &&str| Triplet::of(it).map_or(format!("{it}:{it}"), |_| it.to_string());
        is_offset.then(|| Fault {
            item: text.clone(),
            effect: format!(
                "takes the wrong address for `{text}`, since a plain subscript precedes another"
            ),
            help: format!(
                "write `{path}({})`",
                all.iter().map(section).collect::<Vec<_>>().join(",")
            ),
        })
    })
}

/// flang leaves the stride of an update out of the item's name too.
pub fn strided(update: &Directive) -> impl Iterator<Item = Fault> {
    update.motions().filter_map(|written| {
        let (path, all) = subscripts(written)?;
        let plain = |it: &&str| {
            Triplet::of(it).map_or(it.to_string(), |it| format!("{}:{}", it.start, it.extent))
        };
        all.iter().filter_map(|it| Triplet::of(it)).any(|it| has_step(&it)).then(|| Fault {
            item: written.into(),
            effect: format!("cannot describe the stride of `{written}`, and moves other elements"),
            help: format!(
                "update the whole range, `{path}({})`",
                all.iter().map(plain).collect::<Vec<_>>().join(", ")
            ),
        })
    })
}

/// flang takes the address that the runtime returns for the data for that of the descriptor.
/// It does not for a dummy argument, whatever that stands for.
pub fn static_addresses(items: &[Item], unit: &Declarations) -> impl Iterator<Item = Fault> {
    let is_dummy = |item: &Item| {
        unit.named(&item.text).iter().any(|it| it.line == item.line && it.is_parameter)
    };
    items.iter().filter(move |item| item.is_static_address && !is_dummy(item)).map(|Item { text, .. }| Fault {
        item: text.clone(),
        effect: format!("takes the first elements of `{text}` for its address and bounds in this region, since it is saved or in a module"),
        help: format!("pass `{text}` to a procedure, and put the construct there"),
    })
}
