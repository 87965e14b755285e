//! All that is printed about vISA debug data.

use std::{fmt, io};

use anyhow::ensure;
use lighter_os::log::count;
use lighter_visa::{
    Blob, Frame, Index, LiveRange, Object, Place, Position, RegisterFile, SavePoint, TableDump,
};
use serde::Serialize;

use super::Args;
use super::at::Query;
use super::output::Output;

pub fn main(args: &Args, bytes: &[u8], out: &mut Output) -> anyhow::Result<()> {
    ensure!(args.extract.is_none(), "vISA debug data holds no images to extract");
    let mut blob = Blob::decode(bytes)?;
    if !args.at.is_empty() {
        return at(args, &Index::new(&blob), out);
    }
    if let Some(name) = &args.kernel {
        blob.objects = vec![Index::new(&blob).object(name.trim())?.clone()];
    }
    let file = args.file.to_string_lossy();
    if args.tables {
        out.verbatim(TableDump(&blob.objects))?;
    } else if args.json {
        out.json(&Report { file: &file, kind: "visa_debug_data", blob: &blob })?;
    } else {
        let objects = count(blob.objects.len() as u64, "object");
        out.line(format_args!("{file}: vISA debug data, layout {:?}, {objects}", blob.layout))?;
        blob.objects.iter().try_for_each(|each| object(out, each))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    file: &'a str,
    kind: &'a str,
    #[serde(flatten)]
    blob: &'a Blob,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    query: &'a Query,
    kernel_offset: u32,
    object: &'a str,
    subroutine: Option<&'a str>,
    visa_index: Option<u32>,
}

fn at(args: &Args, index: &Index<'_>, out: &mut Output) -> anyhow::Result<()> {
    let (mut answers, mut failure) = (Vec::new(), Ok(()));
    for query in &args.at {
        match index.at(&query.kernel, query.offset) {
            Ok(position) => answers.push(Answer::new(query, position)),
            Err(error) => failure = failure.and(Err(error)),
        }
    }
    out.answers(&answers, args.json)?;
    Ok(failure?)
}

impl<'a> Answer<'a> {
    fn new(query: &'a Query, position: Position<'a>) -> Self {
        Self {
            query,
            kernel_offset: position.offset,
            object: &position.object.name,
            subroutine: position.subroutine.map(|subroutine| &*subroutine.name),
            visa_index: position.index,
        }
    }
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { query, kernel_offset, object, subroutine, visa_index } = self;
        match visa_index {
            Some(index) => write!(f, "{query}: vISA index {index} in {object}")?,
            None => write!(f, "{query}: no vISA index, in the prologue of {object}")?,
        }
        if let Some(name) = subroutine {
            write!(f, ", subroutine {name}")?;
        }
        if u64::from(*kernel_offset) != query.offset {
            write!(f, " (kernel offset {kernel_offset:#x})")?;
        }
        Ok(())
    }
}

/// Gen offsets are shown from the start of the kernel, as a fault gives them.
fn object(out: &mut Output, object: &Object) -> io::Result<()> {
    let Object { name, base, .. } = object;
    let what = if *base == 0 { "kernel" } else { "function" };
    let end = object.gen_to_visa().last().map_or(*base, |row| row.offset);
    out.line("")?;
    out.line(format_args!("{what} {name}, code {base:#x} to {end:#x}"))?;
    for each in &object.subroutines {
        out.line(format_args!("  subroutine {}, vISA {} to {}", each.name, each.first, each.last))?;
        out.line(format_args!("    return address: {}", by_index(&each.return_address)))?;
    }
    frame(out, &object.frame, u64::from(*base))?;
    out.line("  variables")?;
    for variable in &object.variables {
        out.line(format_args!("    {}: {}", variable.name, by_index(&variable.ranges)))?;
    }
    out.line("  instructions")?;
    for (row, next) in object.gen_to_visa().zip(object.gen_to_visa().skip(1)) {
        let size = count(next.offset - row.offset, "byte");
        out.line(format_args!("    {:#06x}  vISA {}, {size}", row.offset, row.visa))?;
    }
    object.offset_map.iter().try_for_each(|row| {
        let offset = u64::from(*base) + u64::from(row.offset);
        out.line(format_args!("    {offset:#06x}  vISA byte {}", row.visa))
    })
}

fn frame(out: &mut Output, frame: &Frame, base: u64) -> io::Result<()> {
    let offset = |offset: u32| format!("{:#x}", base + u64::from(offset));
    out.line(format_args!("  frame of {}", count(frame.size, "byte")))?;
    for (what, kept) in [
        ("frame pointer", &frame.frame_pointer),
        ("caller's frame pointer", &frame.caller_frame_pointer),
        ("return address", &frame.return_address),
    ] {
        if let Some(kept) = kept {
            out.line(format_args!("    {what}: {}", ranges(kept, "", offset)))?;
        }
    }
    if let Some(mask) = frame.mask {
        let (slot, from) = (place(Place::Frame(mask.slot.into())), offset(mask.offset.into()));
        out.line(format_args!("    execution mask: {slot} from {from}"))?;
    }
    for (who, points) in [("callee", &frame.callee_saves), ("caller", &frame.caller_saves)] {
        for point in points {
            out.line(format_args!(
                "    {who} saves from {}: {}",
                offset(point.offset),
                saves(point)
            ))?;
        }
    }
    Ok(())
}

/// The blob does not say how large a register is, so a saved one goes by its offset among them.
fn saves(point: &SavePoint) -> String {
    let saves = point.saves.iter().map(|save| {
        format!("{} at GRF byte {} in {}", count(save.size, "byte"), save.source, place(save.place))
    });
    list(saves, "nothing")
}

fn by_index(all: &[LiveRange]) -> String {
    ranges(all, "vISA ", |index| index.to_string())
}

fn ranges(all: &[LiveRange], unit: &str, bound: impl Fn(u32) -> String) -> String {
    let range = |range: &LiveRange| {
        format!("{} for {unit}{} to {}", place(range.place), bound(range.start), bound(range.end))
    };
    list(all.iter().map(range), "never live")
}

fn list(items: impl Iterator<Item = String>, if_empty: &str) -> String {
    let items: Vec<_> = items.collect();
    if items.is_empty() { if_empty.into() } else { items.join(", ") }
}

fn place(place: Place) -> String {
    match place {
        Place::Register { file: RegisterFile::Address, number, sub } => format!("a{number}.{sub}"),
        Place::Register { file: RegisterFile::Flag, number, sub } => format!("f{number}.{sub}"),
        Place::Register { file: RegisterFile::General, number, sub } => format!("r{number}.{sub}"),
        Place::Absolute(offset) => format!("scratch[{offset}]"),
        Place::Frame(offset) => format!("[fp{offset:+}]"),
    }
}
