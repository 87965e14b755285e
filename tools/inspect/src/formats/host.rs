//! Images for the host: shared libraries whose kernels are plain functions.

use lighter_image::elf;
use object::{ObjectSymbol, SymbolKind};

use super::symbols;
use crate::names::KERNEL_PREFIX;
use crate::{Contents, Kernel};

/// A host program has functions of the same names to fall back on, but does not export them.
fn kernels<'a>(elf: &elf::File<'a>) -> impl Iterator<Item = (&'a str, u64)> {
    let exported = elf::symbols(elf).filter(|symbol| {
        symbol.kind() == SymbolKind::Text && symbol.is_global() && !symbol.is_undefined()
    });
    let named = exported.filter_map(|symbol| Some((symbol.name().ok()?, symbol.size())));
    named.filter(|(name, _)| name.starts_with(KERNEL_PREFIX))
}

pub(crate) fn has_kernels(elf: &elf::File<'_>) -> bool {
    kernels(elf).next().is_some()
}

pub(crate) fn contents(elf: &elf::File<'_>) -> Contents {
    let kernels = kernels(elf).map(|(name, size)| {
        let mut kernel = Kernel::new(name);
        kernel.resources.code_bytes = Some(size);
        kernel
    });
    Contents { arch: None, kernels: kernels.collect(), globals: symbols::globals(elf) }
}
