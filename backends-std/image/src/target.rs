//! What an image was built for.

use std::fmt;

use object::LittleEndian;
use object::elf::FileHeader64;

use crate::ImageError;

/// The processor and the form of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A shared library for x86-64.
    X86_64,
    /// Machine code for NVIDIA GPUs of one compute capability: 90 is `sm_90`.
    Cubin(u32),
    /// Assembly text for NVIDIA GPUs of at least one compute capability.
    Ptx(u32),
    /// An AMD code object, with the ELF flags that name its processor and features.
    Amdgpu(u32),
    /// SPIR-V in an ELF wrapper.
    SpirV,
    /// LLVM bitcode.
    Bitcode,
    /// An ELF file for another machine, by its number.
    Other(u16),
}

impl Target {
    pub(crate) fn of_elf(header: &FileHeader64<LittleEndian>) -> Self {
        let flags = header.e_flags.get(LittleEndian).0;
        match header.e_machine.get(LittleEndian).0 {
            62 => Self::X86_64,
            // CUDA 13 moved the compute capability up by a byte.
            190 if header.e_ident.abi_version >= 8 => Self::Cubin(flags >> 8 & 0xff),
            190 => Self::Cubin(flags & 0xff),
            205 => Self::SpirV,
            224 => Self::Amdgpu(flags),
            machine => Self::Other(machine),
        }
    }

    pub(crate) fn of_other(bytes: &[u8]) -> Result<Self, ImageError> {
        if bytes.starts_with(b"BC\xc0\xde") {
            return Ok(Self::Bitcode);
        }
        ptx_capability(bytes).map(Self::Ptx).ok_or_else(|| {
            let (size, start) = (bytes.len(), &bytes[..bytes.len().min(4)]);
            ImageError(format!("{size} bytes of no known image format, starting {start:02x?}"))
        })
    }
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
            Self::Amdgpu(flags) => write!(f, "AMD GPU {:#x}", flags & 0xff),
            Self::SpirV => f.write_str("SPIR-V"),
            Self::Bitcode => f.write_str("LLVM bitcode"),
            Self::Other(machine) => write!(f, "ELF machine {machine}"),
        }
    }
}
