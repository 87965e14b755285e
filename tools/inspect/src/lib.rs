//! What `lighter inspect` learns from a file, beyond what the runtime needs to load an image.
//!
//! An [`Input`] yields its images, [`Contents`] lists the kernels and globals of one, and [`locate`]
//! turns an offset in a kernel into a source line. The runtime library does not link this crate.

mod code;
mod contents;
mod formats;
mod input;
mod names;
mod other;

pub use code::{Location, locate};
pub use contents::{Contents, Global, Kernel, Resources};
pub use input::{Found, Input, Kind};
pub use lighter_image::lines::SourceLine;
pub use names::answers_to;

type Result<T> = std::result::Result<T, lighter_image::ImageError>;
