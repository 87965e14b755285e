//! The MessagePack note that describes the kernels of a code object, from version 3 on.

use serde::Deserialize;

use crate::{Image, ImageError, elf};

const NT_AMDGPU_METADATA: u32 = 32;

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.kernels", borrow)]
    kernels: Vec<Kernel<'a>>,
}

/// A kernel's arguments and resources.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Kernel<'a> {
    /// Its name.
    #[serde(rename = ".name")]
    pub name: &'a str,
    /// The symbol of its descriptor: `<name>.kd`.
    #[serde(rename = ".symbol")]
    pub symbol: &'a str,
    /// Its explicit and hidden arguments, each of which lies within [`Self::kernarg_size`].
    #[serde(rename = ".args", default, borrow)]
    pub arguments: Vec<Argument<'a>>,
    /// Bytes of all its arguments.
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_size: u32,
    /// The alignment of its arguments.
    #[serde(rename = ".kernarg_segment_align")]
    pub kernarg_align: u32,
    /// Bytes of static shared memory in a work-group.
    #[serde(rename = ".group_segment_fixed_size")]
    pub group_segment_size: u32,
    /// Bytes of stack that a work-item is known to need.
    #[serde(rename = ".private_segment_fixed_size")]
    pub private_segment_size: u32,
    /// Whether it needs more stack than that, by an amount that the compiler could not tell.
    #[serde(rename = ".uses_dynamic_stack", default)]
    pub dynamic_stack: bool,
    /// The most work-items in a work-group.
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_flat_workgroup_size: u32,
    /// Work-items in a wavefront.
    #[serde(rename = ".wavefront_size")]
    pub wavefront_size: u32,
    /// Scalar registers.
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u32,
    /// Vector registers.
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u32,
    /// Accumulator registers, on processors that have them.
    #[serde(rename = ".agpr_count", default)]
    pub agprs: Option<u32>,
    /// Spills from scalar registers.
    #[serde(rename = ".sgpr_spill_count", default)]
    pub sgpr_spills: u32,
    /// Spills from vector registers.
    #[serde(rename = ".vgpr_spill_count", default)]
    pub vgpr_spills: u32,
    /// `init` or `fini` if it runs the image's constructors or destructors.
    #[serde(rename = ".kind", default)]
    pub kind: Option<&'a str>,
}

/// One argument's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Argument<'a> {
    /// Its offset among the arguments.
    #[serde(rename = ".offset")]
    pub offset: u32,
    /// Its bytes.
    #[serde(rename = ".size")]
    pub size: u32,
    /// What it is: `global_buffer`, `by_value`, `hidden_block_count_x` and so on.
    #[serde(rename = ".value_kind")]
    pub kind: &'a str,
}

impl Argument<'_> {
    /// Whether the runtime supplies it, and not the program.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

impl<'a> Kernel<'a> {
    /// The arguments that the program passes, in order.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument<'a>> {
        self.arguments.iter().filter(|argument| !argument.is_hidden())
    }

    /// The arguments that the runtime supplies.
    pub fn hidden_arguments(&self) -> impl Iterator<Item = &Argument<'a>> {
        self.arguments.iter().filter(|argument| argument.is_hidden())
    }

    fn check(&self) -> Result<(), String> {
        let room = |argument: &Argument<'_>| self.kernarg_size.checked_sub(argument.offset);
        match self.arguments.iter().find(|argument| room(argument) < Some(argument.size)) {
            None => Ok(()),
            Some(Argument { offset, size, .. }) => Err(format!(
                "puts {size} bytes at {offset} in the {} bytes of arguments of {}",
                self.kernarg_size, self.name
            )),
        }
    }
}

impl<'a> Image<'a> {
    /// The kernels of an AMD code object; none for any other image.
    pub fn amd_kernels(&self) -> Result<Vec<Kernel<'a>>, ImageError> {
        let Some(file) = &self.elf else { return Ok(Vec::new()) };
        let mut kernels = Vec::new();
        // Linking several objects leaves a note from each.
        for note in elf::notes(file, ".note", b"AMDGPU", NT_AMDGPU_METADATA)? {
            let error = |problem| ImageError::at("AMD metadata", self.offset_of(note), problem);
            let metadata: Metadata<'a> = rmp_serde::from_slice(note)
                .map_err(|cause| error(format!("cannot be decoded: {cause}")))?;
            metadata.kernels.iter().try_for_each(Kernel::check).map_err(error)?;
            kernels.extend(metadata.kernels);
        }
        Ok(kernels)
    }
}
