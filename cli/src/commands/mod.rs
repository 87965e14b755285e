//! One module per subcommand.

pub mod inspect;
pub mod lib_dir;
pub mod link_flags;
pub mod run;
