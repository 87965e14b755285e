//! LLVM bitcode, whose module declares its types, symbols and constants before any code.

use std::collections::HashMap;

use lighter_image::bitstream::{self, Block, Item, Record, Stream};
use lighter_image::{Family, KernelEnvironment, Reader, Target, container};

use super::ir::{Constants, Layout};
use crate::names::KERNEL_PREFIX;
use crate::{Contents, Global, Kernel, Result};

const ATTRIBUTE_BLOCK: u64 = 10;
const CONSTANT_BLOCK: u64 = 11;
const FUNCTION_BLOCK: u64 = 12;
const TYPE_BLOCK: u64 = 17;
const STRING_BLOCK: u64 = 23;

/// The codes of records, in a module for each block.
mod module {
    pub const TRIPLE: u64 = 2;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
    pub const ALIAS: u64 = 14;
    pub const IFUNC: u64 = 15;
}

mod constant {
    pub const SET_TYPE: u64 = 1;
    pub const NULL: u64 = 2;
    pub const INTEGER: u64 = 4;
    pub const AGGREGATE: u64 = 7;
    pub const STRING: u64 = 8;
}

mod types {
    pub const COUNT: u64 = 1;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const INTEGER: u64 = 7;
    pub const HALF: u64 = 10;
    pub const ARRAY: u64 = 11;
    pub const VECTOR: u64 = 12;
    pub const FP80: u64 = 13;
    pub const FP128: u64 = 14;
    pub const STRUCT: u64 = 18;
    pub const NAME: u64 = 19;
    pub const NAMED_STRUCT: u64 = 20;
    pub const BFLOAT: u64 = 23;
    pub const POINTER: u64 = 25;
}

/// `ptx_kernel`, `spir_kernel` and `amdgpu_kernel`.
const KERNEL_CONVENTIONS: [u64; 3] = [71, 76, 91];
/// `appending`, `internal`, `private` and `available_externally`.
const UNEXPORTED_LINKAGES: [u64; 4] = [2, 3, 9, 12];
/// The address space of a team's shared memory.
const SHARED_MEMORY: u64 = 3;

/// The declarations of a module.
#[derive(Debug, Default)]
pub(crate) struct Module<'a> {
    triple: String,
    cpu: Option<String>,
    layouts: Vec<Option<Layout>>,
    /// Symbols and constants are numbered together, in order.
    values: u64,
    constants: Constants,
    containers: Vec<Vec<u8>>,
    functions: Vec<Function>,
    variables: Vec<Variable>,
    strings: &'a [u8],
}

/// An offset and a size in the string table.
type Name = (u64, u64);

#[derive(Debug)]
struct Function {
    name: Name,
    convention: u64,
}

#[derive(Debug)]
struct Variable {
    name: Name,
    size: Option<u64>,
    initial: u64,
}

impl<'a> Module<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (mut stream, mut file) = (Stream::default(), Block::file(bytes));
        let mut block = stream.find(&mut file, bitstream::MODULE_BLOCK)?;
        let mut module = Self::default();
        while let Some(item) = stream.next(&mut block)? {
            let (mut inner, read): (_, fn(&mut Self, Record<'_>)) = match item {
                Item::Record(record) => {
                    module.add_symbol(&record);
                    continue;
                }
                Item::Block(inner) => match inner.id {
                    Some(TYPE_BLOCK) => (inner, Self::add_type),
                    Some(ATTRIBUTE_BLOCK) => (inner, Self::add_attributes),
                    Some(CONSTANT_BLOCK) => (inner, Self::add_constant),
                    Some(FUNCTION_BLOCK) => break,
                    _ => continue,
                },
            };
            while let Some(Item::Record(record)) = stream.next(&mut inner)? {
                read(&mut module, record);
            }
        }
        let mut strings = stream.find(&mut file, STRING_BLOCK)?;
        if let Some(Item::Record(record)) = stream.next(&mut strings)? {
            module.strings = record.blob;
        }
        Ok(module)
    }

    /// The offload containers that a host's module embeds.
    pub(crate) fn containers(&self) -> impl Iterator<Item = &[u8]> {
        self.containers.iter().map(Vec::as_slice)
    }

    pub(crate) fn has_kernels(&self) -> bool {
        self.kernel_names().next().is_some()
    }

    pub(crate) fn contents(&self) -> Result<Contents> {
        let mut contents = Contents { arch: self.cpu.clone(), ..Contents::default() };
        let mut environments = HashMap::new();
        for variable in &self.variables {
            let name = self.name(variable.name)?;
            if let Some(kernel) = name.strip_suffix(KernelEnvironment::SUFFIX) {
                environments.insert(kernel.to_owned(), variable.initial);
            }
            contents.globals.push(Global::new(&name, variable.size));
        }
        let on_host = Target::Bitcode(self.triple.clone()).family() == Some(Family::X86_64);
        for name in self.kernel_names() {
            let name = name?;
            let environment = environments.get(&name).copied();
            let on_gpu = || self.constants.kernel(&name, environment);
            contents.kernels.push(if on_host { Kernel::new(&name) } else { on_gpu()? });
        }
        Ok(contents)
    }

    /// Older compilers, and all for the host, mark a kernel by its name alone.
    fn kernel_names(&self) -> impl Iterator<Item = Result<String>> {
        self.functions.iter().filter_map(|function| match self.name(function.name) {
            Ok(name) if name.starts_with(KERNEL_PREFIX) => Some(Ok(name)),
            Ok(_) if !KERNEL_CONVENTIONS.contains(&function.convention) => None,
            other => Some(other),
        })
    }

    fn name(&self, (offset, size): Name) -> Result<String> {
        let bytes = Reader::new(self.strings, offset).bytes("a name in the string table", size)?;
        Ok(String::from_utf8_lossy(bytes).into())
    }

    fn layout(&self, id: u64) -> Option<Layout> {
        *self.layouts.get(id as usize)?
    }

    /// Keeps the symbols that the module defines and exports.
    fn add_symbol(&mut self, record: &Record<'_>) {
        let exported = |linkage| !UNEXPORTED_LINKAGES.contains(&linkage);
        match (record.code, &record.operands[..]) {
            (module::TRIPLE, text) => self.triple = bitstream::text(text),
            (module::FUNCTION, &[at, size, _, convention, 0, linkage, ..]) if exported(linkage) => {
                self.functions.push(Function { name: (at, size), convention });
            }
            (module::VARIABLE, &[at, size, layout, flags, initial @ 1..=u64::MAX, linkage, ..])
                if exported(linkage) && flags >> 2 != SHARED_MEMORY =>
            {
                let (name, size) = ((at, size), self.layout(layout).map(|layout| layout.size));
                self.variables.push(Variable { name, size, initial: initial - 1 });
            }
            _ => {}
        }
        let symbols = [module::VARIABLE, module::FUNCTION, module::ALIAS, module::IFUNC];
        self.values += u64::from(symbols.contains(&record.code));
    }

    fn add_type(&mut self, record: Record<'_>) {
        let layout = match (record.code, &record.operands[..]) {
            (types::COUNT | types::NAME, _) => return,
            (types::HALF | types::BFLOAT, _) => Layout::scalar(16),
            (types::FLOAT, _) => Layout::scalar(32),
            (types::DOUBLE, _) => Layout::scalar(64),
            (types::FP80 | types::FP128, _) => Layout::scalar(128),
            (types::INTEGER, &[bits]) => Layout::scalar(bits),
            // Pointers into other address spaces are narrower on some GPUs.
            (types::POINTER, [0 | 1 | 4]) => Some(Layout::POINTER),
            (types::ARRAY, &[length, of]) => self.layout(of).and_then(|of| of.array(length)),
            (types::VECTOR, &[length, of]) => self.layout(of).and_then(|of| of.vector(length)),
            (types::STRUCT | types::NAMED_STRUCT, [packed, fields @ ..]) => {
                Layout::record(fields.iter().map(|&field| self.layout(field)), *packed != 0)
            }
            _ => None,
        };
        self.layouts.push(layout);
    }

    /// An attribute's key and value are spelt out among the operands, each before a NUL.
    fn add_attributes(&mut self, record: Record<'_>) {
        let text = bitstream::text(&record.operands);
        let cpu = text.split_once("\x04target-cpu\0").and_then(|(_, rest)| rest.split_once('\0'));
        self.cpu = self.cpu.take().or(cpu.map(|(name, _)| name.into()));
    }

    fn add_constant(&mut self, Record { code, operands, .. }: Record<'_>) {
        let Constants { numbers, aggregates } = &mut self.constants;
        match (code, &operands[..]) {
            (constant::SET_TYPE, _) => return,
            (constant::NULL, _) => numbers.extend([(self.values, 0)]),
            // The lowest bit is the sign.
            (constant::INTEGER, &[bits]) => {
                let value = if bits & 1 == 0 { bits >> 1 } else { (bits >> 1).wrapping_neg() };
                numbers.insert(self.values, value);
            }
            (constant::AGGREGATE, _) => aggregates.extend([(self.values, operands)]),
            (constant::STRING, _) => {
                let bytes: Vec<_> = operands.iter().map(|&byte| byte as u8).collect();
                self.containers.extend(bytes.starts_with(container::MAGIC).then_some(bytes));
            }
            _ => {}
        }
        self.values += 1;
    }
}
