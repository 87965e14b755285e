//! SPIR-V modules, which declare everything of interest before their first function.

use std::collections::{HashMap, HashSet};

use lighter_image::spirv::{
    self, DECORATE, DECORATION_LINKAGE, FUNCTION, LINKAGE_IMPORT, instruction, string,
};
use lighter_image::{ImageError, KernelEnvironment};

use super::ir::{Constants, Layout};
use crate::{Contents, Global, Result};

const NAME: u16 = 5;
const ENTRY_POINT: u16 = 15;
const EXECUTION_MODE: u16 = 16;
const TYPE_BOOL: u16 = 20;
const TYPE_INT: u16 = 21;
const TYPE_FLOAT: u16 = 22;
const TYPE_VECTOR: u16 = 23;
const TYPE_ARRAY: u16 = 28;
const TYPE_STRUCT: u16 = 30;
const TYPE_POINTER: u16 = 32;
const CONSTANT: u16 = 43;
const CONSTANT_COMPOSITE: u16 = 44;
const CONSTANT_NULL: u16 = 46;
const SPEC_CONSTANT_COMPOSITE: u16 = 51;
const FUNCTION_END: u16 = 56;
const VARIABLE: u16 = 59;

const MODE_LOCAL_SIZE: u64 = 17;
const MODE_MAX_WORKGROUP_SIZE: u64 = 5893;
const DECORATION_PACKED: u64 = 10;
const STORAGE_CONSTANT: u64 = 0;
const STORAGE_GLOBAL: u64 = 5;

/// Everything is keyed by result identifier.
#[derive(Default)]
struct Module {
    entry_points: Vec<(u64, String)>,
    names: HashMap<u64, String>,
    blocks: HashMap<u64, Vec<u32>>,
    packed: HashSet<u64>,
    imported: HashSet<u64>,
    layouts: HashMap<u64, Layout>,
    pointees: HashMap<u64, u64>,
    constants: Constants,
    variables: Vec<Variable>,
}

struct Variable {
    id: u64,
    pointer_type: u64,
    initial: Option<u64>,
}

pub(crate) fn contents(bytes: &[u8]) -> Result<Contents> {
    let mut reader = spirv::instructions(bytes)?;
    // A module that ends as a function does is whole, and its code need not be read.
    let is_whole = bytes.ends_with(&[FUNCTION_END as u8, 0, 1, 0]);
    let (mut module, mut open_function) = (Module::default(), None);
    while !reader.rest().is_empty() {
        let at = reader.offset();
        match instruction(&mut reader)? {
            (FUNCTION, _) if is_whole => break,
            (FUNCTION, _) => open_function = Some(at),
            (FUNCTION_END, _) => open_function = None,
            (opcode, operands) => module.declare(opcode, &operands),
        }
    }
    match open_function {
        Some(at) => Err(ImageError::at("SPIR-V function", at, "has no end")),
        None => module.contents(),
    }
}

impl Module {
    fn declare(&mut self, opcode: u16, operands: &[u64]) {
        let Constants { numbers, aggregates } = &mut self.constants;
        match (opcode, operands) {
            (ENTRY_POINT, &[_, id, ref name @ ..]) => self.entry_points.push((id, string(name))),
            (NAME, &[id, ref name @ ..]) => self.names.extend([(id, string(name))]),
            (EXECUTION_MODE, &[id, MODE_LOCAL_SIZE | MODE_MAX_WORKGROUP_SIZE, x, y, z]) => {
                self.blocks.insert(id, [x, y, z].map(|side| side as u32).into());
            }
            (DECORATE, &[id, DECORATION_PACKED]) => self.packed.extend([id]),
            (DECORATE, &[id, DECORATION_LINKAGE, .., LINKAGE_IMPORT]) => self.imported.extend([id]),
            (DECORATE, &[id, DECORATION_LINKAGE, ref name @ .., _]) => {
                self.names.insert(id, string(name));
            }
            (CONSTANT, &[_, id, low]) => numbers.extend([(id, low)]),
            (CONSTANT, &[_, id, low, high]) => numbers.extend([(id, high << 32 | low)]),
            (CONSTANT_NULL, &[_, id]) => numbers.extend([(id, 0)]),
            (CONSTANT_COMPOSITE | SPEC_CONSTANT_COMPOSITE, &[_, id, ref parts @ ..]) => {
                aggregates.insert(id, parts.into());
            }
            (VARIABLE, &[pointer_type, id, STORAGE_CONSTANT | STORAGE_GLOBAL, ref rest @ ..]) => {
                self.variables.push(Variable { id, pointer_type, initial: rest.first().copied() });
            }
            (TYPE_POINTER, &[id, _, pointee]) => {
                self.pointees.insert(id, pointee);
                self.layouts.insert(id, Layout::POINTER);
            }
            (_, &[id, ref rest @ ..]) => {
                let layout = self.layout(opcode, id, rest);
                self.layouts.extend(layout.map(|layout| (id, layout)));
            }
            _ => {}
        }
    }

    fn layout(&self, opcode: u16, id: u64, operands: &[u64]) -> Option<Layout> {
        let of = |id| self.layouts.get(id).copied();
        match (opcode, operands) {
            (TYPE_BOOL, _) => Layout::scalar(8),
            (TYPE_INT | TYPE_FLOAT, &[bits, ..]) => Layout::scalar(bits),
            (TYPE_VECTOR, [element, length]) => of(element)?.vector(*length),
            (TYPE_ARRAY, [element, length]) => {
                of(element)?.array(*self.constants.numbers.get(length)?)
            }
            (TYPE_STRUCT, fields) => {
                Layout::record(fields.iter().map(of), self.packed.contains(&id))
            }
            _ => None,
        }
    }

    fn contents(&self) -> Result<Contents> {
        let (mut contents, mut environments) = (Contents::default(), HashMap::new());
        for variable in self.variables.iter().filter(|each| !self.imported.contains(&each.id)) {
            let Some(name) = self.names.get(&variable.id) else { continue };
            environments.extend(name.strip_suffix(KernelEnvironment::SUFFIX).zip(variable.initial));
            let pointee = self.pointees.get(&variable.pointer_type);
            let size = pointee.and_then(|id| self.layouts.get(id)).map(|layout| layout.size);
            contents.globals.push(Global::new(name, size));
        }
        for (id, name) in &self.entry_points {
            let mut kernel = self.constants.kernel(name, environments.get(&**name).copied())?;
            kernel.limit_threads(self.blocks.get(id).map_or(&[], Vec::as_slice));
            contents.kernels.push(kernel);
        }
        Ok(contents)
    }
}
