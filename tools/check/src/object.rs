//! What the checker needs from the file of a loaded executable, library or image.

use gimli::{BaseAddresses, EhFrame, EndianSlice, LittleEndian};
pub use lighter_symbols::{Object, Placed, placed};
use object::{
    Object as _, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SymbolKind, elf,
};

use crate::shadow::{self, Span};

/// The memory that never changes.
pub fn constants(object: &Object) -> Vec<Span> {
    let fixed = object.placed.segments.iter().filter(|(_, flags)| flags & libc::PF_W == 0);
    fixed.map(|(span, _)| span).chain([&object.placed.sealed]).cloned().collect()
}

fn section(object: &Object, name: &str) -> Option<Span> {
    let (elf, placed) = (object.elf()?, &object.placed);
    elf.section_by_name(name).map(|found| placed.span(found.address(), found.size()))
}

/// They are read where they are loaded.
pub fn unwinding_tables(
    object: &Object,
) -> Option<(EhFrame<EndianSlice<'static, LittleEndian>>, BaseAddresses)> {
    let span = section(object, ".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(span.start as u64);
    // SAFETY: this section is loaded with its object.
    Some((EhFrame::new(unsafe { shadow::memory(&span) }, LittleEndian), bases))
}

/// Calls `visit` with the name and the place of each relocation of one of these types.
fn relocations(
    object: &Object,
    types: &[elf::RelocationType],
    mut visit: impl FnMut(&[u8], Span),
) -> Option<()> {
    let elf = object.elf()?;
    let symbols = elf.dynamic_symbol_table()?;
    for (offset, relocation) in elf.dynamic_relocations()? {
        if let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
            (relocation.flags(), relocation.target())
            && types.contains(&r_type)
        {
            let symbol = symbols.symbol_by_index(index).ok()?;
            visit(symbol.name_bytes().ok()?, object.placed.span(offset, symbol.size()));
        }
    }
    Some(())
}

/// Visits each slot that the loader fills with another object's function.
pub fn imports(object: &Object, mut visit: impl FnMut(&[u8], usize)) {
    relocations(object, &[elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT], |name, slot| {
        visit(name, slot.start)
    });
}

/// The variables of libraries that live in this executable, such as `stderr`.
pub fn borrowed(object: &Object) -> Vec<Span> {
    let mut spans = Vec::new();
    relocations(object, &[elf::R_X86_64_COPY], |_, span| spans.push(span));
    spans
}

/// The variables that have a name and a size.
pub fn variables(object: &Object) -> Vec<(Span, &str)> {
    let Some(elf) = object.elf() else { return Vec::new() };
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let defined = symbols.filter(|symbol| {
        symbol.kind() == SymbolKind::Data && symbol.is_definition() && symbol.size() > 0
    });
    defined
        .filter_map(|symbol| {
            Some((object.placed.span(symbol.address(), symbol.size()), symbol.name().ok()?))
        })
        .collect()
}
