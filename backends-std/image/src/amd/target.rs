//! The processor that an AMD code object is for, and the agents that can run it.

use std::fmt;

/// Processors by the low byte of the ELF flags, without `gfx`.
#[rustfmt::skip]
const PROCESSORS: &[(u8, &str)] = &[
    (0x20, "600"), (0x21, "601"), (0x3a, "602"),
    (0x22, "700"), (0x23, "701"), (0x24, "702"), (0x25, "703"), (0x26, "704"), (0x3b, "705"),
    (0x28, "801"), (0x29, "802"), (0x2a, "803"), (0x3c, "805"), (0x2b, "810"),
    (0x2c, "900"), (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x30, "908"), (0x31, "909"),
    (0x3f, "90a"), (0x32, "90c"), (0x40, "940"), (0x4b, "941"), (0x4c, "942"), (0x4f, "950"),
    (0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x42, "1013"),
    (0x36, "1030"), (0x37, "1031"), (0x38, "1032"), (0x39, "1033"), (0x3e, "1034"),
    (0x3d, "1035"), (0x45, "1036"),
    (0x41, "1100"), (0x46, "1101"), (0x47, "1102"), (0x44, "1103"),
    (0x43, "1150"), (0x4a, "1151"), (0x55, "1152"), (0x58, "1153"), (0x57, "1154"),
    (0x5d, "1170"), (0x5e, "1171"), (0x5c, "1172"),
    (0x48, "1200"), (0x4e, "1201"), (0x49, "1250"), (0x5a, "1251"), (0x50, "1310"),
];

/// Generic targets, and the processors that run their code.
const GENERIC: &[(u8, &str, &[&str])] = &[
    (0x51, "9-generic", &["900", "902", "904", "906", "909", "90c"]),
    (0x5f, "9-4-generic", &["940", "941", "942", "950"]),
    (0x52, "10-1-generic", &["1010", "1011", "1012", "1013"]),
    (0x53, "10-3-generic", &["1030", "1031", "1032", "1033", "1034", "1035", "1036"]),
    (0x54, "11-generic", &["1100", "1101", "1102", "1103", "1150", "1151", "1152", "1153", "1154"]),
    (0x62, "11-7-generic", &["1170", "1171", "1172"]),
    (0x59, "12-generic", &["1200", "1201"]),
    (0x5b, "12-5-generic", &["1250", "1251"]),
    (0x63, "13-generic", &["1310"]),
];

/// A processor and its features. It prints as a target ID: `gfx90a:sramecc+:xnack-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmdTarget {
    machine: u8,
    /// Whether the code needs error correction of SRAM on or off.
    pub sramecc: Feature,
    /// Whether the code needs replay after page faults on or off.
    pub xnack: Feature,
    /// The code object version: 5 from clang 19, 6 from clang 22.
    pub version: u32,
}

/// What code needs of a feature that an agent can have on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// It runs either way, or the processor lacks the feature.
    Any,
    /// It must be off.
    Off,
    /// It must be on.
    On,
}

impl AmdTarget {
    /// Decodes an ELF header's `e_flags` and ABI version.
    pub fn new(flags: u32, abi_version: u8) -> Self {
        let version = u32::from(abi_version) + 2;
        let (xnack, sramecc) = match version {
            // Before version 4 a feature is one bit, which is clear if the processor lacks it.
            ..4 => ((flags >> 8 & 1) * 3, (flags >> 9 & 1) * 3),
            _ => (flags >> 8 & 3, flags >> 10 & 3),
        };
        let feature = |bits| match bits {
            2 => Feature::Off,
            3 => Feature::On,
            _ => Feature::Any,
        };
        Self { machine: flags as u8, sramecc: feature(sramecc), xnack: feature(xnack), version }
    }

    /// How well the code suits an agent with this ISA name, such as
    /// `amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-` or only its target ID; `None` if it does not
    /// run. Code for the very processor scores above generic code, and then each fixed feature
    /// counts.
    pub fn suitability(&self, isa: &str) -> Option<u32> {
        let mut parts = isa.split_once("gfx")?.1.split(':');
        let processor = parts.next()?;
        let mut suitability = match self.processor()? {
            (name, []) if name == processor => 4,
            (name, members) if name == processor || members.contains(&processor) => 1,
            _ => return None,
        };
        for (name, sign) in self.fixed_features() {
            parts.clone().find(|part| part.strip_suffix(sign) == Some(name))?;
            suitability += 1;
        }
        Some(suitability)
    }

    /// The name without `gfx`, and the members if it is generic.
    fn processor(&self) -> Option<(&'static str, &'static [&'static str])> {
        let specific = PROCESSORS.iter().map(|&(machine, name)| (machine, name, &[][..]));
        let mut all = specific.chain(GENERIC.iter().copied());
        all.find(|row| row.0 == self.machine).map(|(_, name, members)| (name, members))
    }

    fn fixed_features(&self) -> impl Iterator<Item = (&'static str, char)> {
        let features = [("sramecc", self.sramecc), ("xnack", self.xnack)];
        features.into_iter().filter_map(|(name, feature)| match feature {
            Feature::Any => None,
            Feature::Off => Some((name, '-')),
            Feature::On => Some((name, '+')),
        })
    }
}

impl fmt::Display for AmdTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.processor() {
            Some((name, _)) => write!(f, "gfx{name}")?,
            None => write!(f, "AMD GPU {:#x}", self.machine)?,
        }
        self.fixed_features().try_for_each(|(name, sign)| write!(f, ":{name}{sign}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MI250: &str = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-";

    #[test]
    fn prints_target_ids() {
        assert_eq!(AmdTarget::new(0x53f, 4).to_string(), "gfx90a");
        assert_eq!(AmdTarget::new(0xe3f, 3).to_string(), "gfx90a:sramecc+:xnack-");
        assert_eq!(AmdTarget::new(0x12f, 1).to_string(), "gfx906:xnack+");
        assert_eq!(AmdTarget::new(0x0100_0054, 4).to_string(), "gfx11-generic");
        assert_eq!(AmdTarget::new(0xfe, 4).to_string(), "AMD GPU 0xfe");
    }

    #[test]
    fn a_fixed_feature_must_match_and_ranks_higher() {
        let suitability = |flags| AmdTarget::new(flags, 4).suitability(MI250);
        assert!(suitability(0x53f).is_some());
        assert!(suitability(0x63f) > suitability(0x53f));
        assert!(suitability(0xe3f) > suitability(0x63f));
        assert_eq!(
            [suitability(0x73f), suitability(0x93f), suitability(0x54c), suitability(0xfe)],
            [None; 4]
        );
    }

    #[test]
    fn generic_code_runs_on_its_members_and_ranks_lower() {
        let generic = AmdTarget::new(0x0100_0e5f, 4);
        let mi300 = "gfx942:sramecc+:xnack-";
        assert!(generic.suitability(mi300).is_some());
        assert!(generic.suitability(mi300) < AmdTarget::new(0x54c, 4).suitability(mi300));
        assert_eq!(generic.suitability(MI250), None);
    }

    #[test]
    fn each_processor_from_gfx1100_on_has_one_generic_target() {
        for (_, name) in PROCESSORS.iter().skip_while(|(_, name)| *name != "1100") {
            assert_eq!(GENERIC.iter().filter(|row| row.2.contains(name)).count(), 1, "{name}");
        }
    }
}
