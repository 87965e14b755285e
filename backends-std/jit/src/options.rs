//! The `LIBOMPTARGET_JIT_*` settings.

use lighter_device_api::Error;
use lighter_os::settings;

const REPLACEMENT_MODULE: &str = "LIBOMPTARGET_JIT_REPLACEMENT_MODULE";
const REPLACEMENT_OBJECT: &str = "LIBOMPTARGET_JIT_REPLACEMENT_OBJECT";

pub struct Options {
    pub level: u32,
    pub optimize: bool,
    /// Where the IR goes before it is optimized, and after.
    pub before: Option<String>,
    pub after: Option<String>,
    module: Option<String>,
    object: Option<String>,
}

impl Options {
    pub fn read() -> Self {
        Self {
            level: settings::number("LIBOMPTARGET_JIT_OPT_LEVEL", 0..=3).unwrap_or(3),
            optimize: settings::flag("LIBOMPTARGET_JIT_SKIP_OPT") != Some(true),
            before: settings::text("LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE"),
            after: settings::text("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE"),
            module: settings::text(REPLACEMENT_MODULE),
            object: settings::text(REPLACEMENT_OBJECT),
        }
    }

    /// IR, as text or as bitcode, that stands in for the image.
    pub fn replacement_module(&self) -> Result<Option<Vec<u8>>, Error> {
        self.module.as_ref().map(|path| contents(REPLACEMENT_MODULE, path)).transpose()
    }

    /// Code that stands in for what LLVM would make.
    pub fn replacement_object(&self) -> Result<Option<Vec<u8>>, Error> {
        self.object.as_ref().map(|path| contents(REPLACEMENT_OBJECT, path)).transpose()
    }
}

fn contents(setting: &str, path: &str) -> Result<Vec<u8>, Error> {
    std::fs::read(path)
        .map_err(|error| Error::Other(format!("cannot read {setting}={path:?}: {error}")))
}
