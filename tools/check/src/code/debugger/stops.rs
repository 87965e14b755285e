//! Where a debugger puts breakpoints for lines and functions.

use gimli::UnitRef;
use lighter_symbols::Reader;

use crate::object::Object;

/// The starts of statements, of functions' bodies and of inlined calls, in order.
pub fn stops(object: &Object) -> Vec<usize> {
    let Some(dwarf) = object.dwarf() else { return Vec::new() };
    let (mut headers, mut stops) = (dwarf.units(), Vec::new());
    while let Ok(Some(header)) = headers.next() {
        if let Ok(unit) = dwarf.unit(header) {
            _ = statements(unit.unit_ref(dwarf), &mut stops);
            _ = inlined_calls(unit.unit_ref(dwarf), &mut stops);
        }
    }
    let mut stops: Vec<_> =
        stops.into_iter().map(|addr| object.placed.span(addr, 0).start).collect();
    stops.sort_unstable();
    stops.dedup();
    stops
}

fn statements(unit: UnitRef<'_, Reader>, stops: &mut Vec<u64>) -> gimli::Result<()> {
    let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else {
        return Ok(());
    };
    while let Some((_, row)) = rows.next_row()? {
        stops.extend((row.is_stmt() || row.prologue_end()).then(|| row.address()));
    }
    Ok(())
}

fn inlined_calls(unit: UnitRef<'_, Reader>, stops: &mut Vec<u64>) -> gimli::Result<()> {
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        if entry.tag() == gimli::DW_TAG_inlined_subroutine {
            stops.extend(unit.die_ranges(entry)?.next()?.map(|range| range.begin));
        }
    }
    Ok(())
}
