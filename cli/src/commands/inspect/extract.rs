//! Writes images into a folder, and nowhere else.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, bail};
use lighter_image::{Image, Target, intel};
use lighter_inspect::Found;

use super::images::ImageReport;

/// Keeps a whole name within what file systems allow.
const LONGEST_PART: usize = 64;

/// Writes `<file>.<index>.<triple>.<arch>.<extension>`, and beside a wrapper its SPIR-V modules.
pub fn image(
    folder: &Path,
    input: &Path,
    found: &Found<'_>,
    report: &mut ImageReport,
) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let program = input.file_name().unwrap_or_default().to_string_lossy();
    let parts = [&*program, &report.index.to_string(), &report.triple, &report.arch].map(safe);
    let stem = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
    for (suffix, bytes) in files(found.entry.image) {
        let path = folder.join(format!("{stem}.{suffix}"));
        write(&path, bytes).with_context(|| path.display().to_string())?;
        report.extracted.push(path.display().to_string());
    }
    Ok(())
}

/// A part of a name that is no path, no option and no hidden file.
fn safe(text: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "-+.".contains(c) { c } else { '_' };
    text.trim_start_matches(['.', '-']).chars().take(LONGEST_PART).map(keep).collect()
}

/// The end of each file's name, and its bytes.
fn files(bytes: &[u8]) -> Vec<(String, &[u8])> {
    let Ok(image) = Image::parse(bytes) else { return vec![("bin".into(), bytes)] };
    let mut files = vec![(extension(&image).into(), bytes)];
    let modules = image.intel_modules().unwrap_or_default().into_iter();
    let wrapped = modules.filter(|module| module.bytes.len() < bytes.len());
    files.extend(wrapped.enumerate().map(|(number, module)| match module.format {
        intel::Format::SpirV => (format!("{number}.spv"), module.bytes),
        intel::Format::Native => (format!("{number}.zebin"), module.bytes),
    }));
    files
}

fn extension(image: &Image<'_>) -> &'static str {
    match image.target() {
        Target::X86_64 | Target::Other(_) => "so",
        Target::Cubin(_) => "cubin",
        Target::Ptx(_) => "ptx",
        Target::Amdgpu(_) => "hsaco",
        Target::SpirV if image.bytes().starts_with(intel::SPIRV_MAGIC) => "spv",
        Target::SpirV => "bin",
        Target::Zebin => "zebin",
        Target::Bitcode(_) => "bc",
    }
}

/// Neither replaces a file nor follows a link. Writing the same bytes again is no error.
fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    match File::create_new(path) {
        Ok(mut file) => Ok(file.write_all(bytes).inspect_err(|_| drop(fs::remove_file(path)))?),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let old = fs::symlink_metadata(path)?;
            if !old.is_file() || old.len() != bytes.len() as u64 || fs::read(path)? != bytes {
                bail!("something else is there already, and is left as it is");
            }
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}
