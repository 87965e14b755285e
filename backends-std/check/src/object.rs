//! A loaded executable, library or image, and what its file says about it.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection,
};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{
    Object as _, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SymbolKind, elf,
};

use crate::shadow::{self, Span};

pub type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// What the dynamic loader says about an object.
#[derive(Clone)]
pub struct Placed {
    pub path: PathBuf,
    pub is_executable: bool,
    /// What is added to the addresses in its file.
    pub bias: usize,
    /// Its segments, each with its ELF flags.
    pub segments: Vec<(Span, u32)>,
    /// What is read-only once it has been relocated.
    pub sealed: Span,
}

/// Every loaded object, the executable first.
pub fn placed() -> Vec<Placed> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes on the pointer that it was given.
        let (info, all) = unsafe { (&*info, &mut *all.cast::<Vec<Placed>>()) };
        // SAFETY: the object has a name, and this many program headers.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        let bias = info.dlpi_addr as usize;
        let of_type = |kind| {
            headers.iter().filter(move |header| header.p_type == kind).map(|header| {
                let start = bias.wrapping_add(header.p_vaddr as usize);
                (start..start + header.p_memsz as usize, header.p_flags)
            })
        };
        let is_executable = all.is_empty();
        let path =
            OsStr::from_bytes(if is_executable { b"/proc/self/exe" } else { name.to_bytes() })
                .into();
        let sealed = of_type(libc::PT_GNU_RELRO).next().unwrap_or_default().0;
        all.push(Placed {
            path,
            is_executable,
            bias,
            segments: of_type(libc::PT_LOAD).collect(),
            sealed,
        });
        0
    }

    let mut all = Vec::<Placed>::new();
    // SAFETY: `visit` takes a pointer to such a list.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}

impl Placed {
    pub fn holds(&self, addr: usize) -> bool {
        self.segments.iter().any(|(span, _)| span.contains(&addr))
    }

    /// Whether its file's name starts with any of these.
    pub fn is_named(&self, prefixes: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    }

    pub fn open(self) -> Result<Object, String> {
        // SAFETY: the loader has mapped this file too, so it must not change.
        let file = File::open(&self.path).and_then(|file| unsafe { Mmap::map(&file) });
        Ok(Object { file: file.map_err(|error| error.to_string())?, placed: self })
    }
}

/// A function, as the unwinding tables list it.
pub struct Function {
    pub code: Span,
    /// The bytes of filling that follow it.
    pub padding: usize,
    /// Where exceptions enter it.
    pub landing_pads: Vec<usize>,
}

pub struct Object {
    pub placed: Placed,
    file: Mmap,
}

impl Object {
    pub fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&self.file[..]).ok()
    }

    pub fn extent(&self) -> Span {
        let spans = self.placed.segments.iter().map(|(span, _)| span.clone());
        spans.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// The memory that never changes.
    pub fn constants(&self) -> Vec<Span> {
        let fixed = self.placed.segments.iter().filter(|(_, flags)| flags & libc::PF_W == 0);
        fixed.map(|(span, _)| span).chain([&self.placed.sealed]).cloned().collect()
    }

    fn span(&self, addr: u64, size: u64) -> Span {
        let start = self.placed.bias.wrapping_add(addr as usize);
        start..start + size as usize
    }

    /// The text section, and its functions in order.
    pub fn functions(&self) -> Option<(Span, Vec<Function>)> {
        let elf = self.elf()?;
        let section =
            |name| elf.section_by_name(name).map(|found| self.span(found.address(), found.size()));
        let (text, frames) = (section(".text")?, section(".eh_frame")?);
        let bases = BaseAddresses::default().set_eh_frame(frames.start as u64);
        let frames = EhFrame::new(shadow::memory(&frames), LittleEndian);
        let (mut entries, mut functions) = (frames.entries(&bases), Vec::new());
        while let Some(entry) = entries.next().ok()? {
            let CieOrFde::Fde(partial) = entry else { continue };
            let entry = partial.parse(EhFrame::cie_from_offset).ok()?;
            let code = entry.initial_address() as usize..entry.end_address() as usize;
            let landing_pads = match entry.lsda() {
                Some(Pointer::Direct(table)) => self.landing_pads(table as usize, code.start),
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
    fn landing_pads(&self, table: usize, function: usize) -> Option<Vec<usize>> {
        let (segment, _) = self.placed.segments.iter().find(|(span, _)| span.contains(&table))?;
        let mut bytes = EndianSlice::new(shadow::memory(&(table..segment.end)), LittleEndian);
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
                gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => {
                    sites.read_u32().ok().map(u64::from)
                }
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
        &self,
        types: &[elf::RelocationType],
        mut visit: impl FnMut(&[u8], Span),
    ) -> Option<()> {
        let elf = self.elf()?;
        let symbols = elf.dynamic_symbol_table()?;
        for (offset, relocation) in elf.dynamic_relocations()? {
            if let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
                (relocation.flags(), relocation.target())
                && types.contains(&r_type)
            {
                let symbol = symbols.symbol_by_index(index).ok()?;
                visit(symbol.name_bytes().ok()?, self.span(offset, symbol.size()));
            }
        }
        Some(())
    }

    /// Visits each slot that the loader fills with another object's function.
    pub fn imports(&self, mut visit: impl FnMut(&[u8], usize)) {
        self.relocations(&[elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT], |name, slot| {
            visit(name, slot.start)
        });
    }

    /// The variables of libraries that live in this executable, such as `stderr`.
    pub fn borrowed(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        self.relocations(&[elf::R_X86_64_COPY], |_, span| spans.push(span));
        spans
    }

    /// The functions or variables that have a name and a size.
    pub fn symbols(&self, kind: SymbolKind) -> Vec<(Span, String)> {
        let Some(elf) = self.elf() else { return Vec::new() };
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let defined = symbols
            .filter(|symbol| symbol.kind() == kind && symbol.is_definition() && symbol.size() > 0);
        defined
            .filter_map(|symbol| {
                Some((self.span(symbol.address(), symbol.size()), symbol.name().ok()?.into()))
            })
            .collect()
    }
}

/// How many bytes of `int3` or `nop` lie between a function and the next multiple of 16.
fn padding(code: &Span, text: &Span) -> usize {
    use iced_x86::{Decoder, Mnemonic};
    let gap = shadow::common(&(code.end..code.end.next_multiple_of(16)), text);
    let filling = Decoder::new(64, shadow::memory(&gap), 0).into_iter();
    filling
        .take_while(|at| matches!(at.mnemonic(), Mnemonic::Nop | Mnemonic::Int3))
        .map(|at| at.len())
        .sum()
}
