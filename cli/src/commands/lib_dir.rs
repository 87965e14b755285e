//! `lighter lib-dir`

use std::io::Write;

use crate::library::{self, Linkage};

pub fn main() -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", library::folder(Linkage::Shared)?)?)
}
