//! AMD code objects, from the metadata that the HSA back end launches by.

use lighter_image::{Image, elf};

use super::symbols::{self, Environments};
use crate::{Contents, Resources, Result};

pub(crate) fn contents(image: &Image<'_>, elf: &elf::File<'_>) -> Result<Contents> {
    let (environments, code_sizes) = (Environments::of(image), symbols::code_sizes(elf));
    let kernels = image.amd_kernels()?.into_iter().map(|metadata| {
        let mut kernel = environments.kernel(metadata.name)?;
        kernel.limit_threads(&[metadata.max_flat_workgroup_size]);
        kernel.resources = Resources {
            registers: Some(metadata.vgprs.into()),
            scalar_registers: Some(metadata.sgprs.into()),
            accumulator_registers: metadata.agprs.map(u64::from),
            simd_width: Some(metadata.wavefront_size.into()),
            shared_bytes: Some(metadata.group_segment_size.into()),
            stack_bytes: Some(metadata.private_segment_size.into()),
            dynamic_stack: Some(metadata.dynamic_stack),
            register_spills: Some(metadata.vgpr_spills.into()),
            scalar_spills: Some(metadata.sgpr_spills.into()),
            spill_bytes: None,
            argument_bytes: Some(metadata.kernarg_size.into()),
            code_bytes: code_sizes.get(metadata.name).copied(),
        };
        Ok(kernel)
    });
    let kernels = kernels.collect::<Result<_>>()?;
    Ok(Contents { arch: None, kernels, globals: symbols::globals(elf) })
}
