//! An object's code as it was before a debugger or the checker changed it.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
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
    /// `None` if the file does not say where its code is.
    pub fn all(object: &Object) -> Option<Vec<Self>> {
        let elf = object.elf()?;
        elf.sections().next()?;
        let mut sections = Vec::new();
        for section in elf.sections().filter(is_code) {
            let span = object.placed.span(section.address(), section.size());
            sections.extend(
                section.data().ok().filter(|data| !data.is_empty()).map(|data| (span, data)),
            );
        }
        sections.sort_unstable_by_key(|(span, _)| span.start);
        let within = |(segment, _): &(Span, u32)| {
            let is_inside = |(span, _): &&(Span, _)| shadow::common(span, segment) == *span;
            Self::join(&sections.iter().filter(is_inside).collect::<Vec<_>>())
        };
        let mut all: Vec<_> = object.placed.segments.iter().filter_map(within).collect();
        for (offset, _) in elf.dynamic_relocations().into_iter().flatten() {
            all.iter_mut().for_each(|text| text.reload(&object.placed.span(offset, 8)));
        }
        Some(all)
    }

    fn join(sections: &[&(Span, &[u8])]) -> Option<Self> {
        let span = sections.first()?.0.start..sections.iter().map(|(span, _)| span.end).max()?;
        let mut bytes = vec![0; span.len()].into_boxed_slice();
        for (section, data) in sections {
            bytes[section.start - span.start..][..data.len()].copy_from_slice(data);
        }
        Some(Self {
            span,
            sections: sections.iter().map(|(span, _)| span.clone()).collect(),
            bytes,
        })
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
