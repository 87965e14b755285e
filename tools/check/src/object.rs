//! What the checker needs from the file of a loaded executable, library or image.

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection,
};
pub use lighter_symbols::{Object, Placed, placed};
use object::{
    Object as _, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SymbolKind, elf,
};

use crate::shadow::{self, Span};

/// A function, as the unwinding tables list it.
pub struct Function {
    pub code: Span,
    /// The bytes of filling that follow it.
    pub padding: usize,
    /// Where exceptions enter it.
    pub landing_pads: Vec<usize>,
}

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

/// The text section, and its functions in order.
pub fn functions(object: &Object) -> Option<(Span, Vec<Function>)> {
    let (text, (frames, bases)) = (section(object, ".text")?, unwinding_tables(object)?);
    let (mut entries, mut functions) = (frames.entries(&bases), Vec::new());
    while let Some(entry) = entries.next().ok()? {
        let CieOrFde::Fde(partial) = entry else { continue };
        let entry = partial.parse(EhFrame::cie_from_offset).ok()?;
        let code = entry.initial_address() as usize..entry.end_address() as usize;
        let landing_pads = match entry.lsda() {
            Some(Pointer::Direct(table)) => landing_pads(object, table as usize, code.start),
            Some(Pointer::Indirect(_)) => None,
            None => Some(Vec::new()),
        };
        let inside = !code.is_empty() && text.start <= code.start && code.end <= text.end;
        let padding = padding(&code, &text);
        functions.extend(landing_pads.filter(|_| inside).map(|landing_pads| Function {
            code,
            padding,
            landing_pads,
        }));
    }
    functions.sort_unstable_by_key(|function| function.code.start);
    functions.dedup_by(|next, earlier| {
        earlier.padding = earlier.padding.min(next.code.start.saturating_sub(earlier.code.end));
        next.code.start < earlier.code.end
    });
    Some((text, functions))
}

/// Reads a function's table of call sites, in the Itanium C++ ABI's form.
fn landing_pads(object: &Object, table: usize, function: usize) -> Option<Vec<usize>> {
    let (segment, _) = object.placed.segments.iter().find(|(span, _)| span.contains(&table))?;
    // SAFETY: the bytes lie in a loaded segment.
    let mut bytes =
        EndianSlice::new(unsafe { shadow::memory(&(table..segment.end)) }, LittleEndian);
    let omitted = gimli::DW_EH_PE_omit.0;
    bytes.read_u8().ok().filter(|&own_base| own_base == omitted)?;
    if bytes.read_u8().ok()? != omitted {
        bytes.read_uleb128().ok()?;
    }
    let encoding = gimli::DwEhPe(bytes.read_u8().ok()?);
    let size = bytes.read_uleb128().ok()?;
    let (mut sites, mut pads) = (bytes.split(size as usize).ok()?, Vec::new());
    while !sites.is_empty() {
        let mut field = || match encoding {
            gimli::DW_EH_PE_uleb128 => sites.read_uleb128().ok(),
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => sites.read_u32().ok().map(u64::from),
            _ => None,
        };
        let (_start, _length, pad) = (field()?, field()?, field()?);
        pads.push(function + pad as usize);
        sites.read_uleb128().ok()?;
    }
    Some(pads)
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

/// How many bytes of `int3` or `nop` lie between a function and the next multiple of 16.
fn padding(code: &Span, text: &Span) -> usize {
    use iced_x86::{Decoder, Mnemonic};
    let gap = shadow::common(&(code.end..code.end.next_multiple_of(16)), text);
    // SAFETY: the gap lies in the text section, which is loaded.
    let filling = Decoder::new(64, unsafe { shadow::memory(&gap) }, 0).into_iter();
    filling
        .take_while(|at| matches!(at.mnemonic(), Mnemonic::Nop | Mnemonic::Int3))
        .map(|at| at.len())
        .sum()
}
