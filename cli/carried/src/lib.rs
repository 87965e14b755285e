//! The runtime's libraries as bytes. `cargo install` keeps only executables, so the command that it
//! builds carries them. A build of the whole workspace, or a debug build, carries nothing.

/// Both libraries of one build.
pub struct Libraries {
    /// The version and a hash of the bytes: a folder name that no other build has.
    pub name: &'static str,
    /// `liblighter_abi.so`
    pub shared: &'static [u8],
    /// `liblighter_abi.a`
    pub archive: &'static [u8],
}

/// What this build carries.
pub static LIBRARIES: Option<Libraries> = cfg_select! {
    carried => Some(Libraries {
        name: concat!(env!("CARGO_PKG_VERSION"), "-", env!("HASH")),
        shared: include_bytes!(env!("SHARED")),
        archive: include_bytes!(env!("ARCHIVE")),
    }),
    _ => None,
};
