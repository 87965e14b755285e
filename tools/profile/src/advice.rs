//! The ways in which a program wastes a transfer or an allocation, and the fix for each.

use Misstep::*;

use crate::timeline::Activity;

/// One way. Several belong to each class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misstep {
    /// The device's copy has these bytes.
    Resent,
    /// It had them when it was last unmapped.
    Remapped,
    /// The host has these bytes from the last copy.
    Refetched,
    /// The host gets back what it sent.
    CameBack,
    /// The device gets back what it sent.
    WentBack,
    /// The same host memory has been mapped before.
    MappedAgain,
    /// The same call has allocated and freed as much before.
    AllocatedAgain,
    /// A later copy replaces the bytes before any kernel can read them.
    Overwritten,
    /// They are freed before any kernel can read them.
    NeverRead,
    /// No kernel can reach the memory.
    NeverUsed,
}

impl Misstep {
    pub const ALL: [Self; 10] = [
        Resent,
        Remapped,
        Refetched,
        CameBack,
        WentBack,
        MappedAgain,
        AllocatedAgain,
        Overwritten,
        NeverRead,
        NeverUsed,
    ];

    pub fn class(self) -> &'static str {
        match self {
            Resent | Remapped | Refetched => "duplicate-transfer",
            CameBack | WentBack => "round-trip",
            MappedAgain | AllocatedAgain => "repeated-allocation",
            Overwritten | NeverRead => "unused-transfer",
            NeverUsed => "unused-allocation",
        }
    }

    /// What kind of operation it is.
    pub fn activity(self) -> Activity {
        match self {
            MappedAgain | AllocatedAgain | NeverUsed => Activity::Allocate,
            Refetched | CameBack => Activity::FromDevice,
            Resent | Remapped | WentBack | Overwritten | NeverRead => Activity::ToDevice,
        }
    }

    /// What happened and what to do, for a list item or, with `None`, a routine.
    pub fn fix(self, item: Option<&str>) -> String {
        let around = "around the constructs that use it";
        match (self, item) {
            (Resent, _) => "The device has these bytes already. Copy them only when the host has changed them.".into(),
            (Remapped, Some(item)) => format!("The device had these bytes before. Put `target data map(to: {item})` {around}."),
            (Refetched, _) => "The host has these bytes already. Copy them only when a kernel has changed them.".into(),
            (CameBack, Some(item)) => format!("No kernel changed it. Use `map(to: {item})`, and do not copy it back."),
            (CameBack, None) => "No kernel changed these bytes. Do not copy them back.".into(),
            (WentBack, Some(item)) => format!("The host did not change it. Put `target data map({item})` {around}, and do not copy it there again."),
            (WentBack | Remapped, None) => "The host did not change these bytes. Leave them on the device.".into(),
            (MappedAgain, Some(item)) => format!("It was mapped and unmapped before. Put one `target data` region with {item} {around}."),
            (MappedAgain | AllocatedAgain, _) => "A block of this size was allocated here and freed before. Allocate it once, and keep it.".into(),
            (Overwritten, Some(item)) => format!("A later copy replaces it before any kernel reads it. Drop this copy: `map(alloc: {item})` makes none."),
            (Overwritten, None) => "A later copy replaces these bytes before any kernel reads them. Drop this copy.".into(),
            (NeverRead, _) => "No kernel uses these bytes after they arrive. Drop this copy.".into(),
            (NeverUsed, Some(item)) => format!("No kernel uses it while it is mapped. Take {item} out of the clause."),
            (NeverUsed, None) => "No kernel runs while this block exists. Do not allocate it.".into(),
        }
    }
}
