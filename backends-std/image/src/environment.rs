//! The constant that the compiler emits beside each GPU kernel.

use lighter_core::geometry::{KernelBounds, Mode};

use crate::ImageError;

/// What `<kernel>_kernel_environment` says. A kernel without one is bare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelEnvironment {
    /// The kernel's mode and thread bounds.
    pub bounds: KernelBounds,
    /// The fewest teams that its clauses ask for.
    pub min_teams: Option<u32>,
    /// The most teams that its clauses allow.
    pub max_teams: Option<u32>,
    /// Bytes that one team adds to a reduction; zero without one.
    pub reduction_record: u32,
    /// The launch environment that the kernel expects.
    pub layout: EnvironmentLayout,
}

/// The forms of the launch environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnvironmentLayout {
    /// Up to LLVM 22: the reduction buffer holds this many records.
    FixedRecords(u32),
    /// From LLVM 23: the reduction buffer holds a record for each block.
    RecordPerBlock,
}

impl KernelEnvironment {
    /// What follows a kernel's name in the name of the constant.
    pub const SUFFIX: &str = "_kernel_environment";

    /// Reads the constant, whose size gives its layout.
    pub fn parse(bytes: &[u8]) -> Result<Self, ImageError> {
        let unknown = |what: String| ImageError(format!("a kernel environment {what}"));
        let positive = |at: usize| {
            let value = i32::from_le_bytes(*bytes[at..].first_chunk()?);
            u32::try_from(value).ok().filter(|&value| value > 0)
        };
        let layout = match bytes.len() {
            48 => EnvironmentLayout::FixedRecords(positive(24).unwrap_or(0)),
            40 => EnvironmentLayout::RecordPerBlock,
            size => return Err(unknown(format!("of {size} bytes, from an unknown compiler"))),
        };
        let mode = match bytes[2] {
            0 => Mode::Bare,
            1 => Mode::Generic,
            2 => Mode::Spmd,
            3 => Mode::GenericSpmd,
            6 => Mode::SpmdNoLoop,
            mode => return Err(unknown(format!("with the unknown execution mode {mode}"))),
        };
        let bounds = KernelBounds { mode, min_threads: positive(4), max_threads: positive(8) };
        let (min_teams, max_teams) = (positive(12), positive(16));
        let reduction_record = positive(20).unwrap_or(0);
        Ok(Self { bounds, min_teams, max_teams, reduction_record, layout })
    }
}
