//! Gathers the report on a file's images.

use std::borrow::Cow;

use anyhow::{Context, bail};
use lighter_image::{Image, Target};
use lighter_inspect::{Contents, Found, Global, Input, Kernel, Kind, answers_to};
use serde::Serialize;

use super::acceptance::{self, Acceptance, Machine};
use super::output::Output;
use super::{Args, extract, listing};

#[derive(Serialize)]
pub struct Report<'a> {
    pub file: Cow<'a, str>,
    /// `None` if the file is damaged.
    pub kind: Option<Kind>,
    pub images: Vec<ImageReport>,
}

#[derive(Default, Serialize)]
pub struct ImageReport {
    pub index: usize,
    pub member: Option<String>,
    pub kind: &'static str,
    pub triple: String,
    pub arch: String,
    pub size: u64,
    #[serde(flatten)]
    pub acceptance: Acceptance,
    #[serde(skip)]
    pub on_virtual_gpu: Option<Result<(), String>>,
    pub extracted: Vec<String>,
    /// Why the rest is missing or incomplete.
    pub error: Option<String>,
    pub kernels: Vec<Kernel>,
    pub globals: Vec<Global>,
}

pub fn main(args: &Args, input: &Input, out: &mut Output) -> anyhow::Result<()> {
    let (machine, mut images) = (Machine::new(lighter_runtime::BACKENDS), Vec::new());
    let mut extraction = Ok(());
    let kind = input.images(&mut |found| {
        let mut image = ImageReport::new(images.len(), &found, &machine);
        if let (Some(folder), Ok(())) = (&args.extract, &extraction) {
            extraction = extract::image(folder, &args.file, &found, &mut image);
        }
        images.push(image);
    });
    let problem = images.iter().find_map(|image| Some((image.index, image.error.clone()?)));
    if let Some(name) = &args.kernel {
        select(&mut images, name.trim());
    }
    let unknown = args.kernel.as_ref().filter(|_| images.is_empty());
    if !images.is_empty() || (kind.is_ok() && unknown.is_none()) {
        let report = Report { file: args.file.to_string_lossy(), kind: kind.clone().ok(), images };
        if args.json { out.json(&report) } else { listing::report(out, &report) }?;
    }
    kind?;
    extraction.context("cannot extract")?;
    match (problem, unknown) {
        (Some((index, error)), _) => bail!("image {index}: {error}"),
        (None, Some(name)) => bail!("no kernel is named {name}"),
        (None, None) => Ok(()),
    }
}

/// Keeps the kernels of one name, and the images that have one.
fn select(images: &mut Vec<ImageReport>, name: &str) {
    images.retain_mut(|image| {
        image.kernels.retain(|kernel| answers_to(&kernel.name, name));
        image.globals.clear();
        !image.kernels.is_empty()
    });
}

impl ImageReport {
    fn new(index: usize, found: &Found<'_>, machine: &Machine) -> Self {
        let mut report = Self {
            index,
            member: found.member.map(String::from),
            kind: "unknown",
            triple: found.entry.triple.into(),
            arch: found.entry.arch.into(),
            size: found.entry.image.len() as u64,
            acceptance: Acceptance::refused("it cannot be read"),
            ..Self::default()
        };
        report.error = report.read(found, machine).err().map(|error| error.to_string());
        report
    }

    fn read(&mut self, found: &Found<'_>, machine: &Machine) -> anyhow::Result<()> {
        let image = Image::parse(found.entry.image)?;
        self.kind = kind(image.target());
        if self.triple.is_empty() {
            self.triple = image.target().triple().into();
        }
        let mut contents = Contents::read(&image)?;
        (self.acceptance, self.on_virtual_gpu) = match found.unlinked {
            true => (Acceptance::refused("it is not linked yet"), None),
            false => (machine.acceptance(&image), acceptance::on_virtual_gpu(&image)),
        };
        let sources = contents.add_sources(&image);
        // A device goes by the image itself, and so by features that its container may leave out.
        self.arch = contents.arch.unwrap_or(std::mem::take(&mut self.arch));
        (self.kernels, self.globals) = (contents.kernels, contents.globals);
        Ok(sources?)
    }
}

fn kind(target: &Target) -> &'static str {
    match target {
        Target::X86_64 => "host ELF",
        Target::Cubin(_) => "cubin",
        Target::Ptx(_) => "PTX",
        Target::Amdgpu(_) => "AMD code object",
        Target::SpirV => "SPIR-V",
        Target::Zebin => "zebin",
        Target::Bitcode(_) => "bitcode",
        Target::Other(_) => "ELF",
    }
}
