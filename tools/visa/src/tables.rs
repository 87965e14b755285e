//! The three look-up tables of an object, and the text that IGC prints for them.
//!
//! Their offsets count from the start of the kernel, and they keep the row that marks the end.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Object, Row};

/// What IGC takes for the size of the last row: one uncompacted instruction.
const LAST_SIZE: u32 = 16;

impl Object {
    /// The vISA index at each Gen offset, in ascending order.
    pub fn gen_to_visa(&self) -> impl Iterator<Item = Row> {
        self.index_map.iter().map(|row| Row { visa: row.visa, offset: self.base + row.offset })
    }

    /// All the Gen offsets of each vISA index.
    pub fn visa_to_gen(&self) -> BTreeMap<u32, Vec<u32>> {
        let mut table = BTreeMap::<_, Vec<_>>::new();
        self.gen_to_visa().for_each(|row| table.entry(row.visa).or_default().push(row.offset));
        table
    }

    /// The bytes from each Gen offset to the next row. Of rows with one offset, the first counts.
    pub fn sizes(&self) -> BTreeMap<u32, u32> {
        let mut table = BTreeMap::new();
        let mut following = self.gen_to_visa().skip(1);
        for row in self.gen_to_visa() {
            let size = following.next().map_or(LAST_SIZE, |next| next.offset - row.offset);
            table.entry(row.offset).or_insert(size);
        }
        table
    }
}

/// Prints the tables of some objects exactly as IGC does.
#[derive(Clone, Copy, Debug)]
pub struct TableDump<'a>(pub &'a [Object]);

impl fmt::Display for TableDump<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut objects: Vec<_> = self.0.iter().collect();
        objects.sort_by_key(|object| &object.name);
        writeln!(f, "--- [DBG] VISADebugInfo LUTS [DBG] ---")?;
        objects.into_iter().try_for_each(|object| dump(f, object))
    }
}

fn dump(f: &mut fmt::Formatter<'_>, object: &Object) -> fmt::Result {
    writeln!(f, "LUT for <{}> {{", object.name)?;
    let by_index = object.visa_to_gen().into_iter().map(|(index, offsets)| {
        let offsets: Vec<_> = offsets.iter().map(|offset| format!("{offset:#x}")).collect();
        format!("VI2Gen: {index} => [{}]", offsets.join(", "))
    });
    table(f, "VISAIndexToAllGenISAOff", by_index)?;
    let by_offset =
        object.gen_to_visa().map(|row| format!("G2V: {:#x} => {}", row.offset, row.visa));
    table(f, "GenISAToVISAIndex", by_offset)?;
    let sizes = object.sizes().into_iter().map(|(at, size)| format!("GI2Size: {at:#x} => {size}"));
    table(f, "GenISAInstSizeBytes", sizes)?;
    writeln!(f, "}}")
}

fn table(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    mut rows: impl Iterator<Item = String>,
) -> fmt::Result {
    writeln!(f, "  --- {title} Dump (")?;
    rows.try_for_each(|row| writeln!(f, "    {row}"))?;
    writeln!(f, "  )___")
}
