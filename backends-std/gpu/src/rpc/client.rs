//! An image's end of the channel: a global that the host fills in.

use std::ffi::CStr;
use std::fmt::{self, Display, Formatter};

use lighter_core::DeviceAddr;
use lighter_device_api::Error;
use lighter_image::{Image, Target, elf};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

use super::ports::Ports;
use crate::device::Gpu;
use crate::{Code, Driver, Result};

/// The client, from LLVM 20 on.
const CLIENT: &CStr = c"__llvm_rpc_client";
/// A pointer to the client, in LLVM 19.
const POINTER: &CStr = c"__llvm_libc_rpc_client";

/// The protocol's versions, which the size of the global tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Llvm19,
    Llvm20To22,
    Llvm23,
}

impl Version {
    fn of(symbol: &CStr, size: usize) -> Result<Self, Error> {
        match size {
            8 if symbol == POINTER => Ok(Self::Llvm19),
            552 if symbol == CLIENT => Ok(Self::Llvm20To22),
            2096 if symbol == CLIENT => Ok(Self::Llvm23),
            _ => Err(Error::Other(format!(
                "its RPC client {} has {size} bytes, as in none of LLVM 19 to 23",
                symbol.to_string_lossy()
            ))),
        }
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Llvm19 => "LLVM 19",
            Self::Llvm20To22 => "LLVM 20 to 22",
            Self::Llvm23 => "LLVM 23",
        })
    }
}

pub struct Client {
    pub version: Version,
    addr: DeviceAddr,
}

impl Client {
    /// The client of a loaded image, unless it has none or cannot use it.
    pub fn find<D: Driver>(
        gpu: Gpu<D>,
        image: &Image<'_>,
        code: &D::Code,
    ) -> Result<Option<Self>, Error> {
        let usages = [CLIENT, POINTER].map(|symbol| Some((symbol, usage(image, symbol)?)));
        let Some((symbol, usage)) = usages.into_iter().flatten().next() else { return Ok(None) };
        let Some(global) = code.global(symbol)? else { return Ok(None) };
        let version = Version::of(symbol, global.size())?;
        if version == Version::Llvm19 {
            let mut addr = [0; size_of::<usize>()];
            gpu.read(global.begin, &mut addr)?;
            return Ok(Some(Self { version, addr: DeviceAddr(usize::from_le_bytes(addr)) }));
        }
        Ok((usage == Usage::Possible).then_some(Self { version, addr: global.begin }))
    }

    /// Tells it where the ports are. The rest of it is the device's locks, which start as zeros.
    pub fn connect<D: Driver>(&self, gpu: Gpu<D>, ports: &Ports) -> Result {
        let end = ports.client_end();
        let mut words = vec![end.ports, end.inbox, end.outbox, end.headers, end.slots];
        if self.version == Version::Llvm23 {
            words.insert(1, end.doorbell);
        }
        let bytes: Vec<_> = words.into_iter().flat_map(usize::to_le_bytes).collect();
        gpu.write(self.addr, &bytes)
    }
}

/// Whether an image's code uses one of its globals.
///
/// Most NVIDIA images of clang 22 hold a client that is left over from the device runtime. Whether
/// it is weak or strong depends on the linker, and says nothing of its use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Never,
    Possible,
}

/// `None` if the image does not define the global.
fn usage(image: &Image<'_>, name: &CStr) -> Option<Usage> {
    let name = name.to_str().ok()?;
    let Some(file) = image.elf() else {
        let is_ptx = matches!(image.target(), Target::Ptx(_));
        return is_ptx.then(|| usage_in_ptx(&String::from_utf8_lossy(image.bytes()), name))?;
    };
    let symbol = elf::symbols(file).find(|symbol| symbol.name_bytes() == Ok(name.as_bytes()))?;
    // AMD's code finds a global by its distance, which leaves no trace.
    let is_cubin = matches!(image.target(), Target::Cubin(_));
    Some(if is_cubin && !is_relocated(file, &symbol) { Usage::Never } else { Usage::Possible })
}

/// PTX names a global once to define it, and once for each use.
fn usage_in_ptx(ptx: &str, name: &str) -> Option<Usage> {
    match ptx.matches(name).take(2).count() {
        0 => None,
        1 => Some(Usage::Never),
        _ => Some(Usage::Possible),
    }
}

/// A cubin's code learns the address of a global only from a relocation, against the global or
/// against its section.
fn is_relocated<'a>(file: &elf::File<'a>, global: &impl ObjectSymbol<'a>) -> bool {
    let leads_there = |target| match target {
        RelocationTarget::Symbol(index) if index == global.index() => true,
        RelocationTarget::Symbol(index) => file.symbol_by_index(index).is_ok_and(|symbol| {
            symbol.kind() == SymbolKind::Section && symbol.section() == global.section()
        }),
        _ => false,
    };
    let is_debug = |name: &str| name.starts_with(".debug_") || name.starts_with(".nv_debug_");
    file.sections()
        .filter(|section| !section.name().is_ok_and(is_debug))
        .any(|section| section.relocations().any(|(_, it)| leads_there(it.target())))
}
