//! What the ELF formats keep alike in their symbol tables.

use std::collections::HashMap;

use lighter_image::{Image, ImageError, KernelEnvironment, elf};
use object::ObjectSymbol;

use crate::{Global, Kernel, Result, code};

/// The symbol types of variables. The second is CUDA's, before linking.
const VARIABLE_TYPES: [u8; 2] = [1, 13];

/// The variables that a file defines and exports.
pub(super) fn globals(elf: &elf::File<'_>) -> Vec<Global> {
    let variables = elf::symbols(elf).filter(|symbol| {
        let is_variable = VARIABLE_TYPES.contains(&symbol.elf_symbol().st_type().0);
        is_variable && symbol.is_global() && !symbol.is_undefined()
    });
    variables.filter_map(|each| Some(Global::new(each.name().ok()?, Some(each.size())))).collect()
}

/// The bytes of code in each function, by its symbol.
pub(super) fn code_sizes<'a>(elf: &elf::File<'a>) -> HashMap<&'a str, u64> {
    code::functions(elf).map(|function| (function.name, function.size)).collect()
}

/// The bytes of each kernel's environment, by the kernel's symbol.
pub(super) struct Environments<'a>(HashMap<&'a str, &'a [u8]>);

impl<'a> Environments<'a> {
    pub(super) fn of(image: &Image<'a>) -> Self {
        Self(image.environments().collect())
    }

    /// The kernel, with what its environment says.
    pub(super) fn kernel(&self, symbol: &str) -> Result<Kernel> {
        let environment = self.0.get(symbol).map(|bytes| KernelEnvironment::parse(bytes));
        let named = |error| ImageError(format!("{symbol} has {error}"));
        Ok(Kernel::on_gpu(symbol, environment.transpose().map_err(named)?))
    }
}
