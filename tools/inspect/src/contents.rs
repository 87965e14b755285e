//! The kernels and globals of an image, in one shape for all formats.

use std::collections::HashMap;

use lighter_core::geometry::Mode;
use lighter_image::{Image, KernelEnvironment, Target};
use serde::Serialize;

use crate::formats::{amd, bitcode, cubin, host, ptx, spirv, zebin};
use crate::{Result, code, names};

/// What an image holds.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// The processor, if the image names one.
    pub arch: Option<String>,
    /// Its kernels, in order of function and line.
    pub kernels: Vec<Kernel>,
    /// The variables that it exports, the program's own first.
    pub globals: Vec<Global>,
}

/// A kernel. `None` is what the image does not record.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Kernel {
    /// Its symbol.
    pub name: String,
    /// The demangled function that holds its target region.
    pub function: String,
    /// The region's source file.
    pub file: Option<String>,
    /// The region's line.
    pub line: Option<u32>,
    /// Its execution mode.
    pub mode: Option<&'static str>,
    /// The fewest threads in a team.
    pub min_threads: Option<u32>,
    /// The most threads in a team, by the stricter of its clauses and its machine code.
    pub max_threads: Option<u32>,
    /// The fewest teams.
    pub min_teams: Option<u32>,
    /// The most teams.
    pub max_teams: Option<u32>,
    /// What it needs of the device.
    #[serde(flatten)]
    pub resources: Resources,
}

/// What a kernel needs of a device. `None` is what the image does not record.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Resources {
    /// A thread's registers: VGPRs on AMD, GRFs on Intel.
    pub registers: Option<u64>,
    /// SGPRs.
    pub scalar_registers: Option<u64>,
    /// AGPRs.
    pub accumulator_registers: Option<u64>,
    /// Threads that run in step.
    pub simd_width: Option<u64>,
    /// A team's static shared memory.
    pub shared_bytes: Option<u64>,
    /// A thread's stack.
    pub stack_bytes: Option<u64>,
    /// Whether the stack can grow past that.
    pub dynamic_stack: Option<bool>,
    /// Spills from VGPRs.
    pub register_spills: Option<u64>,
    /// Spills from SGPRs.
    pub scalar_spills: Option<u64>,
    /// Memory set aside for spills.
    pub spill_bytes: Option<u64>,
    /// Its arguments, with any hidden ones.
    pub argument_bytes: Option<u64>,
    /// Its machine code.
    pub code_bytes: Option<u64>,
}

/// A variable on the device.
#[derive(Clone, Debug, Serialize)]
pub struct Global {
    /// Its symbol.
    pub name: String,
    /// Its demangled name.
    pub demangled: String,
    /// Its bytes.
    pub size: Option<u64>,
}

impl Contents {
    /// Reads an image's tables. It leaves the code and the debug information untouched.
    pub fn read(image: &Image<'_>) -> Result<Self> {
        let mut contents = match (image.target(), image.elf()) {
            (Target::SpirV, _) => intel_modules(image)?,
            (Target::Bitcode(_), _) => bitcode::Module::parse(image.bytes())?.contents()?,
            (Target::Zebin, Some(elf)) => zebin::contents(elf)?,
            (Target::Cubin(_), Some(elf)) => cubin::contents(image, elf)?,
            (Target::Amdgpu(_), Some(elf)) => amd::contents(image, elf)?,
            (_, Some(elf)) => host::contents(elf),
            (_, None) => ptx::contents(image.bytes()),
        };
        contents.arch = match image.target() {
            Target::SpirV | Target::Bitcode(_) | Target::Zebin => contents.arch,
            Target::Ptx(capability) => Some(Target::Cubin(*capability).to_string()),
            target => Some(target.to_string()),
        };
        contents.globals.retain(|global| !global.is_bookkeeping());
        contents.globals.sort_by(|a, b| a.order().cmp(&b.order()));
        contents.kernels.sort_by(|a, b| (&a.function, a.line).cmp(&(&b.function, b.line)));
        Ok(contents)
    }

    /// Adds each kernel's source file from the image's DWARF, and the line if its name has none.
    pub fn add_sources(&mut self, image: &Image<'_>) -> Result<()> {
        let Some(elf) = image.elf() else { return Ok(()) };
        let symbols: Vec<_> = self.kernels.iter().map(|kernel| &*kernel.name).collect();
        let entries = code::entry_lines(elf, &symbols)?;
        let mut files = HashMap::new();
        for (kernel, entry) in self.kernels.iter_mut().zip(entries) {
            // If the lines differ, the kernel may start with code from another file.
            if let Some(entry) = entry.filter(|at| kernel.line.is_none_or(|line| line == at.line)) {
                files.extend(names::file_id(&kernel.name).map(|id| (id, entry.file.clone())));
                (kernel.file, kernel.line) = (Some(entry.file), Some(entry.line));
            }
        }
        for kernel in self.kernels.iter_mut().filter(|kernel| kernel.file.is_none()) {
            kernel.file = names::file_id(&kernel.name).and_then(|id| files.get(&id).cloned());
        }
        Ok(())
    }
}

fn intel_modules(image: &Image<'_>) -> Result<Contents> {
    let mut all = Contents::default();
    for module in image.intel_modules()? {
        let contents = match Image::parse(module.bytes)?.elf() {
            Some(elf) => zebin::contents(elf)?,
            None => spirv::contents(module.bytes)?,
        };
        all.arch = all.arch.or(contents.arch);
        all.kernels.extend(contents.kernels);
        all.globals.extend(contents.globals);
    }
    Ok(all)
}

impl Kernel {
    /// A kernel of which only the symbol is known.
    pub(crate) fn new(symbol: &str) -> Self {
        let (function, line) = names::origin(symbol);
        Self { name: symbol.into(), function, line, ..Self::default() }
    }

    /// A GPU's kernel, which is bare if it has no environment.
    pub(crate) fn on_gpu(symbol: &str, environment: Option<KernelEnvironment>) -> Self {
        let Some(KernelEnvironment { bounds, min_teams, max_teams, .. }) = environment else {
            return Self { mode: Some(mode_name(Mode::Bare)), ..Self::new(symbol) };
        };
        let (min_threads, max_threads) = (bounds.min_threads, bounds.max_threads);
        let mode = Some(mode_name(bounds.mode));
        Self { mode, min_threads, max_threads, min_teams, max_teams, ..Self::new(symbol) }
    }

    /// Lowers the bound on threads to the volume of a block that the machine code is limited to.
    pub(crate) fn limit_threads(&mut self, block: &[u32]) {
        let volume = block.iter().fold(1, |volume: u32, &side| volume.saturating_mul(side));
        if !block.is_empty() && volume > 0 {
            self.max_threads = Some(self.max_threads.map_or(volume, |most| most.min(volume)));
        }
    }
}

fn mode_name(mode: Mode) -> &'static str {
    match mode {
        Mode::Bare => "bare",
        Mode::Generic => "generic",
        Mode::Spmd => "SPMD",
        Mode::GenericSpmd => "generic-SPMD",
        Mode::SpmdNoLoop => "SPMD-no-loop",
    }
}

impl Global {
    pub(crate) fn new(symbol: &str, size: Option<u64>) -> Self {
        Self { name: symbol.into(), demangled: names::demangle(symbol), size }
    }

    /// Whether the compiler made it to describe a kernel, another global or a string.
    pub(crate) fn is_bookkeeping(&self) -> bool {
        let prefixes = [names::KERNEL_PREFIX, ".", "llvm.", "anon."];
        prefixes.iter().any(|prefix| self.name.starts_with(prefix)) || self.name.ends_with(".kd")
    }

    fn order(&self) -> (bool, &str) {
        (self.demangled.starts_with("__"), &self.demangled)
    }
}
