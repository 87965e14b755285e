//! Saves images to files, for the `BinaryDump` debug topic.

use std::path::Path;

use lighter_core::text::source::Text;
use lighter_os::log::{self, Component, Topic};
use lighter_os::settings;

use crate::library::Contents;

/// The form of an image on its way to a device.
#[derive(Clone, Copy)]
pub enum Stage {
    /// As it was registered.
    Input,
    /// As the JIT made it from bitcode.
    Jitted,
    /// As the device gets it.
    Loaded,
}

/// Saves a device's image number `index`, if the filter selects that. It never fails the program.
pub fn image(stage: Stage, index: usize, bytes: &[u8]) {
    let (stage, level) = match stage {
        Stage::Input => ("input", 3),
        Stage::Jitted => ("jitted", 3),
        Stage::Loaded => ("loaded", 1),
    };
    if !log::selected(Component::Omptarget, Topic::BinaryDump, level) {
        return;
    }
    let program = std::env::current_exe().ok();
    let mut stem =
        program.as_deref().and_then(Path::file_name).unwrap_or("unknown".as_ref()).to_owned();
    stem.push(format!("_{stage}_image{index}"));
    let outcome = match lighter_image::dump::save(stem.as_ref(), bytes) {
        Ok(path) => format!("Saved {stage} image to {}", path.display()),
        Err(error) => format!("Error saving {stage} image : {error}"),
    };
    log::debug(Component::Omptarget, outcome);
}

/// Lists a library's entries when it loads on the device that `OMPTARGET_DUMP_OFFLOAD_ENTRIES` names.
pub fn entries(device: usize, contents: &Contents) {
    if settings::mask("OMPTARGET_DUMP_OFFLOAD_ENTRIES") != Some(device as u32) {
        return;
    }
    log::line(format_args!("Device {device} offload entries:"));
    let kernels = contents.kernels.iter().map(|(_, name)| ("kernel", name));
    for (kind, name) in
        kernels.chain(contents.globals.iter().map(|(_, name)| ("global var.", name)))
    {
        log::line(format_args!("  {kind:>11}: {}", Text(name.to_bytes())));
    }
}
