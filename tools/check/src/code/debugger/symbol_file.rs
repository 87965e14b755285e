//! The object file that describes a layout's copies to a debugger.
//!
//! Each copy is a signal frame: gdb steps through one without losing its place in the source, and
//! shows the interrupted function exactly. A detour is an ordinary frame with a line, because only
//! from such a frame does gdb step over a call, here that of the checker.

use std::io::Result;

use object::{LittleEndian as LE, U16, U32, U64, bytes_of, elf};

use crate::code::frames::{self, CIE_BYTES, Link, Row};
use crate::code::layout::Layout;
use crate::shadow::Span;

/// The name of the code's symbol and of its source file.
const NAME: &[u8] = b"lighter_checks\0";

pub fn write(layout: &Layout) -> Vec<u8> {
    let detours = || layout.functions.iter().flat_map(|it| frames::detours(layout, it));
    let (abbreviations, unit) = unit(&layout.code);
    let sections = [
        (".text", elf::SHT_NOBITS, Vec::new()),
        (".strtab", elf::SHT_STRTAB, [b"\0", NAME].concat()),
        (".symtab", elf::SHT_SYMTAB, symbols(&layout.code)),
        (
            ".eh_frame",
            elf::SHT_PROGBITS,
            unwinding_table(layout).expect("a vector takes any bytes"),
        ),
        (".debug_abbrev", elf::SHT_PROGBITS, abbreviations),
        (".debug_info", elf::SHT_PROGBITS, unit),
        (".debug_line", elf::SHT_PROGBITS, lines(detours().map(|(code, _)| code))),
    ];
    file(&layout.code, &sections)
}

/// The numbers of two of the sections.
const TEXT: u16 = 1;
const STRINGS: u32 = 2;

fn unwinding_table(layout: &Layout) -> Result<Vec<u8>> {
    let mut table = Vec::new();
    frames::write_cie(&mut table, Link::Signal)?;
    frames::write_cie(&mut table, Link::Call)?;
    let mut add = |link, code: &Span, rows: &mut dyn Iterator<Item = Row>| {
        let mut rules = Vec::new();
        for row in rows {
            frames::write_rules(&mut rules, &row, link)?;
        }
        let after = table.len() - if link == Link::Call { CIE_BYTES } else { 0 };
        frames::write_fde(&mut table, after, code, &rules)
    };
    for function in &layout.functions {
        add(Link::Signal, &layout.place(&function.body), &mut frames::body(layout, function))?;
        for (code, resumption) in frames::detours(layout, function) {
            // A call's row adds one to the address, and the debugger may put a breakpoint there.
            add(Link::Call, &code, &mut frames::detour((code.clone(), resumption - 1)))?;
        }
    }
    Ok(table)
}

/// The abbreviations and the entries of a DWARF 4 unit that has only lines.
fn unit(code: &Span) -> (Vec<u8>, Vec<u8>) {
    let attributes = [
        (gimli::DW_AT_name, gimli::DW_FORM_string, NAME),
        (gimli::DW_AT_low_pc, gimli::DW_FORM_addr, &code.start.to_le_bytes()),
        (gimli::DW_AT_high_pc, gimli::DW_FORM_addr, &code.end.to_le_bytes()),
        (gimli::DW_AT_stmt_list, gimli::DW_FORM_sec_offset, &[0; 4]),
    ];
    let (version, first_abbreviation, address_size, number) = ([4, 0], [0; 4], 8, 1);
    let mut abbreviations =
        vec![number, gimli::DW_TAG_compile_unit.0 as u8, gimli::DW_CHILDREN_no.0];
    let mut unit = [&version[..], &first_abbreviation, &[address_size, number]].concat();
    for (name, form, value) in attributes {
        abbreviations.extend([name.0 as u8, form.0 as u8]);
        unit.extend(value);
    }
    abbreviations.extend([0; 3]);
    (abbreviations, with_length(&unit))
}

/// A DWARF 4 line program that gives each detour a line, which is no statement to stop at.
fn lines(detours: impl Iterator<Item = Span>) -> Vec<u8> {
    // The instruction size, operations in each, `is_stmt`, the line base and range, the opcode base,
    // and the operand counts of the one standard opcode that is used, `copy`.
    let parameters = [1, 1, 0, 0, 1, 2, 0];
    let (no_folders, file_details, no_more_files) = ([0], [0; 3], [0]);
    let header = [&parameters[..], &no_folders, NAME, &file_details, &no_more_files].concat();
    let mut program = [&[4, 0][..], &with_length(&header)].concat();
    let set_address =
        |addr: usize| [0, 9, gimli::DW_LNE_set_address.0].into_iter().chain(addr.to_le_bytes());
    for detour in detours {
        program.extend(set_address(detour.start).chain([gimli::DW_LNS_copy.0]));
        program.extend(set_address(detour.end).chain([0, 1, gimli::DW_LNE_end_sequence.0]));
    }
    with_length(&program)
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn symbols(code: &Span) -> Vec<u8> {
    let mut symbol = elf::Sym64::<LE> {
        st_name: U32::new(LE, 1),
        st_shndx: U16::new(LE, elf::SymbolSection(TEXT)),
        st_value: U64::new(LE, code.start as u64),
        st_size: U64::new(LE, code.len() as u64),
        ..Default::default()
    };
    symbol.set_st_info(elf::STB_GLOBAL, elf::STT_FUNC);
    [bytes_of(&elf::Sym64::<LE>::default()), bytes_of(&symbol)].concat()
}

fn zeroed<T: object::Pod>() -> T {
    *object::from_bytes(&[0; 64]).expect("no header is larger").0
}

/// An executable with no segments. The section without bytes stands for `code`.
fn file(code: &Span, sections: &[(&str, elf::SectionType, Vec<u8>)]) -> Vec<u8> {
    type Header = elf::SectionHeader64<LE>;
    let names: Vec<u8> = sections
        .iter()
        .flat_map(|(name, ..)| [0].into_iter().chain(name.bytes()))
        .chain([0])
        .collect();
    let (mut file, mut name) = (vec![0; size_of::<elf::FileHeader64<LE>>()], 1);
    let mut headers = vec![zeroed::<Header>()];
    for (title, kind, bytes) in sections.iter().chain([&("", elf::SHT_STRTAB, names)]) {
        let mut header = zeroed::<Header>();
        header.sh_name.set(LE, if title.is_empty() { 0 } else { name });
        header.sh_type.set(LE, *kind);
        header.sh_offset.set(LE, file.len() as u64);
        header.sh_size.set(LE, bytes.len() as u64);
        if *kind == elf::SHT_NOBITS {
            header.sh_flags.set(LE, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
            header.sh_addr.set(LE, code.start as u64);
            header.sh_size.set(LE, code.len() as u64);
        } else if *kind == elf::SHT_SYMTAB {
            header.sh_link.set(LE, STRINGS);
            header.sh_info.set(LE, 1);
            header.sh_entsize.set(LE, size_of::<elf::Sym64<LE>>() as u64);
        }
        headers.push(header);
        name += title.len() as u32 + 1;
        file.extend(bytes);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let header = file_header(file.len(), headers.len() as u16);
    file[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    file.extend(object::bytes_of_slice(&headers));
    file
}

/// The last of the sections holds their names.
fn file_header(sections: usize, count: u16) -> elf::FileHeader64<LE> {
    let mut header = zeroed::<elf::FileHeader64<LE>>();
    let ident = &mut header.e_ident;
    (ident.magic, ident.class) = (elf::ELFMAG, elf::ELFCLASS64);
    (ident.data, ident.version) = (elf::ELFDATA2LSB, elf::EV_CURRENT);
    header.e_type.set(LE, elf::ET_EXEC);
    header.e_machine.set(LE, elf::EM_X86_64);
    header.e_version.set(LE, 1);
    header.e_shoff.set(LE, sections as u64);
    header.e_ehsize.set(LE, size_of::<elf::FileHeader64<LE>>() as u16);
    header.e_shentsize.set(LE, size_of::<elf::SectionHeader64<LE>>() as u16);
    header.e_shnum.set(LE, count);
    header.e_shstrndx.set(LE, elf::SymbolSection(count - 1));
    header
}
