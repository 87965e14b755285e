//! `lighter lib-dir`

use std::io::Write;

use crate::library::SHARED;
use crate::store::Life;

pub fn main() -> anyhow::Result<()> {
    let (folder, life) = SHARED.folder()?;
    if life == Life::Temporary {
        crate::warn(format!(
            "{folder} is temporary and on this machine alone, so do not save its path or pass it \
             to another; set XDG_CACHE_HOME to a private folder that lasts"
        ));
    }
    Ok(writeln!(std::io::stdout(), "{folder}")?)
}
