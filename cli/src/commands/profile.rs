//! `lighter profile`

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lighter_host::rank;
use lighter_profile::options::variable;

use crate::launch::{CommandLine, NotStarted};

#[derive(clap::Args)]
pub struct Args {
    /// Give the report as JSON, in FILE if one is named
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    json: Option<Option<PathBuf>>,
    /// Write the report to FILE, not to stderr
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a Chrome trace, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a page with a timeline and the table
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Do not look for waste, which reads every byte that is copied
    #[arg(long)]
    no_waste: bool,
    #[command(flatten)]
    program: CommandLine,
}

pub fn main(args: &Args) -> Result<()> {
    let files = outputs(args).map_err(NotStarted::Refused)?;
    let words = [
        (variable::FORM, if args.json.is_some() { "json" } else { "text" }),
        (variable::REPLACE, "false"),
    ];
    let words = words.into_iter().chain(args.no_waste.then_some((variable::WASTE, "false")));
    let mut settings: Vec<_> = words.map(|(name, value)| (name, OsStr::new(value))).collect();
    settings.extend(files.iter().map(|(name, path)| (*name, path.as_os_str())));
    Err(args.program.exec(&settings).into())
}

/// Makes each file and, if all can be written, empties them. The paths are absolute, since the
/// program may change its folder.
fn outputs(args: &Args) -> Result<Vec<(&'static str, PathBuf)>> {
    let json = args.json.as_ref().and_then(Option::as_ref);
    ensure!(
        json.is_none() || args.output.is_none(),
        "--json=FILE and --output both name the report's file"
    );
    let named = [
        (variable::OUTPUT, json.or(args.output.as_ref())),
        (variable::TRACE, args.trace.as_ref()),
        (variable::HTML, args.html.as_ref()),
    ];
    let (mut settings, mut files) = (Vec::new(), Vec::<(File, _)>::new());
    for (name, path) in named.into_iter().filter_map(|(name, path)| Some((name, path?))) {
        let path = std::path::absolute(rank::own_path(path))?;
        if let Some((file, identity)) =
            open(&path).with_context(|| format!("cannot write {path:?}"))?
        {
            ensure!(
                files.iter().all(|other| other.1 != identity),
                "{path:?} is named for two outputs"
            );
            files.push((file, identity));
        }
        settings.push((name, path));
    }
    files.iter().try_for_each(|(file, _)| file.set_len(0))?;
    Ok(settings)
}

/// A plain file with its device and inode. A pipe is left alone: closing it would end its reader.
fn open(path: &Path) -> Result<Option<(File, [u64; 2])>> {
    if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        return Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map(|()| None)?);
    }
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let found = file.metadata()?;
    ensure!(found.len() == 0 || found.mode() & 0o111 == 0, "it is a program");
    Ok(Some((file, [found.dev(), found.ino()])))
}
