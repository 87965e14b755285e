//! What an image was built for.

use std::fmt;

use object::{LittleEndian, Object};

use crate::amd::AmdTarget;
use crate::container::{self, Container};
use crate::{ImageError, bitstream, elf, intel};

/// The processor and the form of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A shared library for x86-64.
    X86_64,
    /// Machine code for NVIDIA GPUs of one compute capability: 90 is `sm_90`.
    Cubin(u32),
    /// Assembly text for NVIDIA GPUs of at least one compute capability.
    Ptx(u32),
    /// An AMD code object.
    Amdgpu(AmdTarget),
    /// SPIR-V, bare or in a wrapper: see [`crate::Image::intel_modules`].
    SpirV,
    /// Machine code for one kind of Intel GPU.
    Zebin,
    /// LLVM bitcode, with its target triple.
    Bitcode(String),
    /// An ELF file for another machine, by its number.
    Other(u16),
}

/// Whose processors an image is for, whatever its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The host's own.
    X86_64,
    /// NVIDIA's GPUs.
    Nvidia,
    /// AMD's GPUs.
    Amd,
    /// Intel's GPUs.
    Intel,
}

impl Target {
    /// Whose it is, if that is known. Bitcode goes by its triple.
    pub fn family(&self) -> Option<Family> {
        match self.triple().split('-').next()? {
            "x86_64" => Some(Family::X86_64),
            "nvptx64" => Some(Family::Nvidia),
            "amdgcn" => Some(Family::Amd),
            // LLVM 23's name, which may end in a version: `amdgpu9.0a`.
            name if name.starts_with("amdgpu") => Some(Family::Amd),
            "spirv64" | "spir64" | "spir64_gen" => Some(Family::Intel),
            _ => None,
        }
    }

    /// The triple that bitcode names, or that compilers use for such an image; else empty.
    pub fn triple(&self) -> &str {
        match self {
            Self::X86_64 => "x86_64-unknown-linux-gnu",
            Self::Cubin(_) | Self::Ptx(_) => "nvptx64-nvidia-cuda",
            Self::Amdgpu(_) => "amdgcn-amd-amdhsa",
            Self::SpirV => "spirv64-intel",
            Self::Zebin => "spir64_gen",
            Self::Bitcode(triple) => triple,
            Self::Other(_) => "",
        }
    }

    pub(crate) fn of_elf(elf: &elf::File<'_>) -> Self {
        let header = elf.elf_header();
        let (flags, abi_version) = (header.e_flags.get(LittleEndian).0, header.e_ident.abi_version);
        let has = |section| elf.section_by_name(section).is_some();
        match header.e_machine.get(LittleEndian).0 {
            62 => Self::X86_64,
            // CUDA 13 moved the compute capability up by a byte.
            190 if abi_version >= 8 => Self::Cubin(flags >> 8 & 0xff),
            190 => Self::Cubin(flags & 0xff),
            224 => Self::Amdgpu(AmdTarget::new(flags, abi_version)),
            // Intel's own compilers name no machine in the wrapper.
            0 | 205 if has(intel::NOTE_SECTION) => Self::SpirV,
            205 => Self::Zebin,
            machine => Self::Other(machine),
        }
    }

    pub(crate) fn of_other(bytes: &[u8]) -> Result<Self, ImageError> {
        if bytes.starts_with(bitstream::MAGIC) {
            return bitstream::triple(bytes).map(Self::Bitcode);
        }
        if bytes.starts_with(intel::SPIRV_MAGIC) || wraps_spirv(bytes)? {
            return Ok(Self::SpirV);
        }
        ptx_capability(bytes).map(Self::Ptx).ok_or_else(|| {
            let (size, start) = (bytes.len(), &bytes[..bytes.len().min(4)]);
            ImageError(format!("{size} bytes of no known image format, starting {start:02x?}"))
        })
    }
}

/// From LLVM 23, the wrapper around SPIR-V is a second container.
fn wraps_spirv(bytes: &[u8]) -> Result<bool, ImageError> {
    let is_spirv = |entry: &container::Entry<'_>| entry.image.starts_with(intel::SPIRV_MAGIC);
    Ok(bytes.starts_with(container::MAGIC) && Container::parse(bytes)?.entries.iter().any(is_spirv))
}

/// The number in the `.target sm_NN` line at the head of PTX.
fn ptx_capability(bytes: &[u8]) -> Option<u32> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]);
    let name = head.lines().find_map(|line| line.strip_prefix(".target sm_"))?;
    name.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86_64 => f.write_str("x86_64"),
            Self::Cubin(sm) => write!(f, "sm_{sm}"),
            Self::Ptx(sm) => write!(f, "PTX for sm_{sm}"),
            Self::Amdgpu(target) => target.fmt(f),
            Self::SpirV => f.write_str("SPIR-V"),
            Self::Zebin => f.write_str("Intel zebin"),
            Self::Bitcode(triple) => write!(f, "LLVM bitcode for {triple}"),
            Self::Other(machine) => write!(f, "ELF machine {machine}"),
        }
    }
}
