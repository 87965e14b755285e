//! The report on a file's images, as text.

use std::io;

use lighter_inspect::{Kernel, Kind, Resources};
use lighter_os::log::count;

use super::images::{ImageReport, Report};
use super::output::Output;

pub fn report(out: &mut Output, report: &Report<'_>) -> io::Result<()> {
    let kind = match report.kind {
        Some(Kind::Executable) => "executable",
        Some(Kind::SharedLibrary) => "shared library",
        Some(Kind::Object) => "object file",
        Some(Kind::Archive) => "archive",
        Some(Kind::Container) => "offload container",
        Some(Kind::Image) => "device image",
        None => "damaged file",
    };
    let images = match report.images.len() as u64 {
        0 => {
            "no device images; clang and flang embed them with -fopenmp --offload-arch=ARCH".into()
        }
        images => count(images, "image"),
    };
    out.line(format_args!("{}: {kind}, {images}", report.file))?;
    report.images.iter().try_for_each(|each| image(out, each))
}

fn image(out: &mut Output, image: &ImageReport) -> io::Result<()> {
    let member = image.member.as_ref().map(|name| format!("in {name}")).unwrap_or_default();
    let facts = [image.kind, &image.triple, &image.arch, &count(image.size, "byte"), &member];
    let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
    out.line("")?;
    out.line(format_args!("image {}: {}", image.index, facts.join(", ")))?;
    match &image.acceptance.reason {
        Some(reason) => out.line(format_args!("  not accepted: {reason}"))?,
        None => out.line(format_args!("  accepted by {}", image.acceptance.devices.join(", ")))?,
    }
    match &image.on_virtual_gpu {
        Some(Ok(())) => out.line("  virtual GPU: can run it, with `lighter run --virtual-gpu`")?,
        Some(Err(why)) => out.line(format_args!("  virtual GPU: {why}"))?,
        None => {}
    }
    image.extracted.iter().try_for_each(|file| out.line(format_args!("  written to {file}")))?;
    image.error.iter().try_for_each(|error| out.line(format_args!("  error: {error}")))?;
    image.kernels.iter().try_for_each(|each| kernel(out, each))?;
    image.globals.iter().try_for_each(|global| {
        let size = global.size.map(|size| format!(", {}", count(size, "byte")));
        out.line(format_args!("  global {}{}", global.demangled, size.unwrap_or_default()))
    })
}

fn kernel(out: &mut Output, kernel: &Kernel) -> io::Result<()> {
    let place = match (&kernel.file, kernel.line) {
        (Some(file), Some(line)) => format!(" at {file}:{line}"),
        (None, Some(line)) => format!(" at line {line}"),
        (_, None) => String::new(),
    };
    out.line(format_args!("  kernel {}{place}", kernel.function))?;
    let launch = [
        kernel.mode.map(String::from),
        bounds(kernel.min_threads, kernel.max_threads, "thread"),
        bounds(kernel.min_teams, kernel.max_teams, "team"),
    ];
    let Resources { argument_bytes, code_bytes, .. } = kernel.resources;
    row(out, "symbol", [(kernel.name != kernel.function).then(|| kernel.name.clone())])?;
    row(out, "launch", launch)?;
    row(out, "registers", registers(&kernel.resources))?;
    row(out, "memory", memory(&kernel.resources))?;
    row(out, "size", [bytes(code_bytes, "of code"), bytes(argument_bytes, "of arguments")])
}

/// A line of the facts that are known, if any are.
fn row<const N: usize>(
    out: &mut Output,
    label: &str,
    facts: [Option<String>; N],
) -> io::Result<()> {
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    if facts.is_empty() {
        Ok(())
    } else {
        out.line(format_args!("    {label:<10}{}", facts.join(", ")))
    }
}

fn bounds(least: Option<u32>, most: Option<u32>, noun: &str) -> Option<String> {
    match (least.filter(|&least| least > 1), most) {
        (None, None) => None,
        (Some(least), None) => Some(format!("at least {}", count(least, noun))),
        (None, Some(most)) => Some(format!("at most {}", count(most, noun))),
        (Some(least), Some(most)) if least == most => Some(count(most, noun)),
        (Some(least), Some(most)) => Some(format!("{least} to {}", count(most, noun))),
    }
}

fn registers(resources: &Resources) -> [Option<String>; 4] {
    let file = |used: Option<u64>, name: &str, spills: Option<u64>| {
        let spills = spills.map(|spills| format!(" ({})", count(spills, "spill")));
        Some(format!("{}{name}{}", used?, spills.unwrap_or_default()))
    };
    let vector = if resources.scalar_registers.is_some() { " vector" } else { "" };
    [
        file(resources.registers, vector, resources.register_spills),
        file(resources.scalar_registers, " scalar", resources.scalar_spills),
        file(resources.accumulator_registers, " accumulator", None),
        resources.simd_width.map(|width| format!("SIMD width {width}")),
    ]
}

fn memory(resources: &Resources) -> [Option<String>; 3] {
    let stack = if resources.dynamic_stack == Some(true) { "of stack or more" } else { "of stack" };
    [
        bytes(resources.shared_bytes, "shared"),
        bytes(resources.stack_bytes, stack),
        bytes(resources.spill_bytes, "for spills"),
    ]
}

fn bytes(size: Option<u64>, what: &str) -> Option<String> {
    size.map(|size| format!("{} {what}", count(size, "byte")))
}
