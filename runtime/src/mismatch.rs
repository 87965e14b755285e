//! Says which images a program has, and which the devices run, when the two do not meet.

use std::sync::Arc;

use lighter_device_api::{Backend, Devices, Error};
use lighter_image::{ImageError, Target};
use lighter_os::log;

use crate::device_list;
use crate::libomp::{self, Policy};
use crate::library::{self, Library};

/// What images some libraries have: `1 image(s): (sm_90)`.
pub fn images_of<'a>(libraries: impl IntoIterator<Item = &'a Arc<Library>>) -> String {
    let images = libraries.into_iter().flat_map(|library| &library.targets);
    let found =
        images.map(|image| image.as_ref().map_or_else(|why| why.0.clone(), Target::to_string));
    let found: Vec<_> = found.collect();
    format!("{} image(s): ({})", found.len(), found.join(", "))
}

/// Warns of what would otherwise pass unnoticed, because the program runs without it: a damaged
/// image, or a back end whose devices suit none of the images that are meant for it.
pub fn warn_of_unused(libraries: &[Arc<Library>], targets: &[Target]) {
    for library in libraries {
        for ImageError(why) in library.targets.iter().filter_map(|target| target.as_ref().err()) {
            let library = library::describe(&library.path);
            log::warning_once(format_args!("Ignoring a device image of {library}: it is {why}."));
        }
    }
    let concerned =
        device_list::backends().filter(|(backend, _)| targets.iter().any(backend.handles));
    for (backend, devices) in concerned.filter(|_| device_list::listed() > 0) {
        let all = || devices().iter().flatten();
        let idle =
            all().all(|device| targets.iter().all(|target| device.suitability(target).is_none()));
        if idle && all().next().is_some() {
            let (runs, found) = (describe(backend, devices()).join(". "), images_of(libraries));
            log::warning_once(format_args!("{runs}, and are not used. Found {found}"));
        }
    }
}

/// Why there is no device, in sentences; none if the program has no image at all. A back end
/// without devices is mentioned only if an image is meant for it.
pub fn explain_absence() -> Vec<String> {
    let libraries = library::snapshot().libraries;
    let images: Vec<_> = libraries.iter().flat_map(|library| &library.targets).collect();
    let found = images_of(&libraries);
    if images.is_empty() {
        return Vec::new();
    }
    let mut lines =
        vec![format!("No images found compatible with the installed hardware. Found {found}")];
    for (backend, devices) in device_list::backends() {
        let has_devices = devices().as_ref().is_ok_and(|devices| !devices.is_empty());
        if has_devices || images.iter().copied().flatten().any(backend.handles) {
            lines.extend(describe(backend, devices()));
        }
    }
    lines.extend(crate::virtual_gpu::suggestion());
    lines
}

/// The same in one piece, and for any cause.
pub(crate) fn why_no_device() -> String {
    if libomp::policy() == Policy::Disabled {
        return lighter_check::DISABLED.into();
    }
    Some(explain_absence().join(". "))
        .filter(|why| !why.is_empty())
        .unwrap_or("the program has no device image".into())
}

fn describe(backend: &Backend, devices: &Result<Devices, Error>) -> Vec<String> {
    let name = backend.component.name();
    let mut lines = match devices {
        Err(error) => vec![format!("The {name} back end is unavailable: {error}")],
        Ok(none) if none.is_empty() => vec![format!("The {name} back end has no devices")],
        Ok(all) => {
            all.iter().map(|one| format!("The {name} devices run {}", one.accepted())).collect()
        }
    };
    lines.dedup();
    lines
}
