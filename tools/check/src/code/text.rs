//! An object's code as it was before a debugger or the checker changed it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::read::elf::ElfSection64;
use object::{Object as _, ObjectSection, SectionFlags, elf};

use crate::object::Object;
use crate::shadow::{self, Span};

/// The sections that the linker and the C library make. Nothing in them touches the program's data.
const STUBS: [&str; 4] = [".plt", ".iplt", ".init", ".fini"];

/// The code in one segment.
pub struct Text {
    /// From the first section to the last.
    pub span: Span,
    /// In order.
    pub sections: Vec<Span>,
    bytes: Box<[u8]>,
}

impl Text {
    pub fn all(object: &Object) -> io::Result<Vec<Self>> {
        let elf = object.elf().filter(|elf| elf.sections().next().is_some());
        let elf = elf.ok_or_else(|| io::Error::other("its file has no table of sections"))?;
        let locate = |section: ElfSection64<'_, '_, _>| {
            let (offset, size) = section.file_range().filter(|&(_, size)| size > 0)?;
            Some((object.placed.span(section.address(), size), offset))
        };
        let mut sections: Vec<_> = elf.sections().filter(is_code).filter_map(locate).collect();
        sections.sort_unstable_by_key(|(span, _)| span.start);
        let (file, mut all) = (File::open(&object.placed.path)?, Vec::new());
        for (segment, _) in &object.placed.segments {
            let is_inside = |(span, _): &&(Span, u64)| shadow::common(span, segment) == *span;
            let inside: Vec<_> = sections.iter().filter(is_inside).cloned().collect();
            all.extend(Self::read(&file, &inside)?);
        }
        for (offset, _) in elf.dynamic_relocations().into_iter().flatten() {
            all.iter_mut().for_each(|text| text.reload(&object.placed.span(offset, 8)));
        }
        Ok(all)
    }

    /// Each section comes with its place in the file.
    fn read(file: &File, sections: &[(Span, u64)]) -> io::Result<Option<Self>> {
        let Some(end) = sections.iter().map(|(span, _)| span.end).max() else { return Ok(None) };
        let span = sections[0].0.start..end;
        let mut bytes = vec![0; span.len()].into_boxed_slice();
        for (section, offset) in sections {
            file.read_exact_at(&mut bytes[section.start - span.start..][..section.len()], *offset)?;
        }
        let sections = sections.iter().map(|(span, _)| span.clone()).collect();
        Ok(Some(Self { span, sections, bytes }))
    }

    /// Takes bytes from memory, where the loader has relocated them.
    fn reload(&mut self, place: &Span) {
        if self.span.contains(&place.start) {
            let place = shadow::common(place, &self.span);
            // SAFETY: the text is loaded.
            let loaded = unsafe { shadow::memory(&place) };
            self.bytes[place.start - self.span.start..][..place.len()].copy_from_slice(loaded);
        }
    }

    pub fn bytes(&self, span: &Span) -> &[u8] {
        &self.bytes[span.start - self.span.start..span.end - self.span.start]
    }

    pub fn decode(&self, span: &Span) -> impl Iterator<Item = Instruction> + use<'_> {
        Decoder::with_ip(64, self.bytes(span), span.start as u64, DecoderOptions::NONE).into_iter()
    }

    /// How many bytes of filling `gap` starts with.
    pub fn filling(&self, gap: &Span) -> usize {
        self.decode(gap).take_while(is_filling).map(|at| at.len()).sum()
    }
}

/// Whether it is of the kind that aligns the next function.
pub fn is_filling(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

fn is_code<'a>(section: &impl ObjectSection<'a>) -> bool {
    let name = section.name().unwrap_or_default();
    let is_named =
        |stub| name.strip_prefix(stub).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let SectionFlags::Elf { sh_flags, .. } = section.flags() else { return false };
    sh_flags.contains(elf::SHF_ALLOC | elf::SHF_EXECINSTR) && !STUBS.into_iter().any(is_named)
}
