//! Divides code into functions: by the unwinding tables, then by symbols, then by its looks.

use gimli::{CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection};
use iced_x86::{Code, Register};
use object::{Object as _, ObjectSymbol, SymbolKind};

use super::discover;
use super::plan::Refusal;
use super::text::Text;
use crate::object::{Object, unwinding_tables};
use crate::shadow::{self, Span};

pub struct Function {
    pub code: Span,
    /// The bytes of filling that follow it.
    pub padding: usize,
    /// Where else it is entered, though no jump or call says so: by an exception or a pointer.
    pub entries: Result<Vec<usize>, Refusal>,
    /// Whether nothing describes it. It may then be several functions.
    is_discovered: bool,
}

impl Function {
    fn new(code: Span, entries: Result<Vec<usize>, Refusal>) -> Self {
        Self { code, padding: 0, entries, is_discovered: false }
    }

    pub fn is_single(&self) -> bool {
        !self.is_discovered
    }
}

/// All of the code, in order. `None` if the unwinding tables cannot be read.
pub fn all(object: &Object, text: &Text) -> Option<Vec<Function>> {
    let mut functions = with_tables(object, text)?;
    let mut data = Vec::new();
    let unknown = gaps(text, functions.iter().map(|function| &function.code));
    let symbols = if unknown.is_empty() { Vec::new() } else { symbols_in(object, &unknown) };
    let labels = |code: &Span| {
        let later = &symbols[symbols.partition_point(|(span, _)| span.start < code.start)..];
        later.iter().map(|(span, _)| span.start).take_while(|&at| at < code.end).collect::<Vec<_>>()
    };
    for (span, kind) in symbols.iter().filter(|(span, _)| !span.is_empty()).cloned() {
        match kind {
            SymbolKind::Text => functions.push(Function::new(span.clone(), Ok(labels(&span)))),
            _ => data.push(span),
        }
    }
    put_in_order(&mut functions);
    functions.retain(|it| forwarder(text, &it.code).map(|span| data.push(span)).is_none());
    data.sort_by_key(|span| span.start);
    for code in gaps(text, functions.iter().map(|function| &function.code).chain(&data)) {
        let entries = discover::entries(text, &code).map(|found| [found, labels(&code)].concat());
        let function = Function::new(code, entries.ok_or(Refusal::MayBeData));
        functions.push(Function { is_discovered: true, ..function });
    }
    put_in_order(&mut functions);
    measure_padding(text, &mut functions, &data);
    Some(functions)
}

/// The bytes of a function whose start has been overwritten with a jump to an absolute address, as
/// the simulator does to Fortran's output routines. The jump may be the longer of the two.
fn forwarder(text: &Text, code: &Span) -> Option<Span> {
    let room = code.start..text.span.end.min(code.start + 16);
    let mut first = text.decode(&room);
    let load = first.next().filter(|it| it.code() == Code::Mov_r64_imm64)?;
    let jump = first.next().filter(|it| it.code() == Code::Jmp_rm64)?;
    let end = code.end.max(jump.next_ip() as usize).next_multiple_of(16);
    let is_forwarder = [load, jump].iter().all(|it| it.op0_register() == Register::R11);
    (is_forwarder && code.start.is_multiple_of(16)).then_some(code.start..end)
}

/// Of two that overlap, the first stays.
fn put_in_order(functions: &mut Vec<Function>) {
    functions.sort_by_key(|function| function.code.start);
    functions.dedup_by(|next, earlier| next.code.start < earlier.code.end);
}

/// What the sections hold besides `known` and filling, in order.
fn gaps<'a>(text: &Text, known: impl Iterator<Item = &'a Span>) -> Vec<Span> {
    let between = text.sections.windows(2).map(|pair| pair[0].end..pair[1].start);
    let mut known: Vec<_> = known.cloned().chain(between).collect();
    known.push(text.span.end..text.span.end);
    known.sort_by_key(|span| span.start);
    let (mut gaps, mut end) = (Vec::new(), text.span.start);
    for span in known {
        let gap = end..span.start.clamp(end, text.span.end);
        let rest = gap.start + text.filling(&gap)..gap.end;
        if text.bytes(&rest).iter().any(|&byte| byte != 0) {
            gaps.push(gap.start + padding(text, &gap)..gap.end);
        }
        end = span.end.clamp(end, text.span.end);
    }
    gaps
}

/// The filling at the start of `gap`, up to the next multiple of 16.
fn padding(text: &Text, gap: &Span) -> usize {
    text.filling(&(gap.start..gap.end.min(gap.start.next_multiple_of(16))))
}

fn measure_padding(text: &Text, functions: &mut [Function], data: &[Span]) {
    let mut next = text.span.end;
    for function in functions.iter_mut().rev() {
        let end = function.code.end;
        let limit =
            data.get(data.partition_point(|span| span.start < end)).map_or(next, |span| span.start);
        function.padding = padding(text, &(end..next.min(limit)));
        next = function.code.start;
    }
}

/// The symbols that lie within `gaps`, in order.
fn symbols_in(object: &Object, gaps: &[Span]) -> Vec<(Span, SymbolKind)> {
    let Some(elf) = object.elf() else { return Vec::new() };
    let is_inside = |span: &Span| {
        let gap = gaps.get(gaps.partition_point(|gap| gap.end <= span.start));
        gap.is_some_and(|gap| gap.start <= span.start && span.end <= gap.end)
    };
    let all = elf.symbols().chain(elf.dynamic_symbols());
    let placed = all.filter(|it| it.section_index().is_some() && it.kind() != SymbolKind::Tls);
    let placed = placed.map(|it| (object.placed.span(it.address(), it.size()), it.kind()));
    let mut symbols: Vec<_> = placed.filter(|(span, _)| is_inside(span)).collect();
    symbols.sort_unstable_by_key(|(span, _)| span.start);
    symbols
}

fn with_tables(object: &Object, text: &Text) -> Option<Vec<Function>> {
    let Some((frames, bases)) = unwinding_tables(object) else { return Some(Vec::new()) };
    let (mut entries, mut functions) = (frames.entries(&bases), Vec::new());
    while let Some(entry) = entries.next().ok()? {
        let CieOrFde::Fde(partial) = entry else { continue };
        let entry = partial.parse(EhFrame::cie_from_offset).ok()?;
        let code = entry.initial_address() as usize..entry.end_address() as usize;
        let holds = |section: &Span| section.start <= code.start && code.end <= section.end;
        if !code.is_empty() && text.sections.iter().any(holds) {
            let pads = match entry.lsda() {
                Some(Pointer::Direct(table)) => landing_pads(object, table as usize, code.start),
                Some(Pointer::Indirect(_)) => None,
                None => Some(Vec::new()),
            };
            functions.push(Function::new(code, pads.ok_or(Refusal::UnknownHandlers)));
        }
    }
    Some(functions)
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
