//! One module per subcommand.

pub mod check;
pub mod completions;
pub mod devices;
pub mod inspect;
pub mod lib_dir;
pub mod link_flags;
pub mod merge;
pub mod profile;
pub mod run;
