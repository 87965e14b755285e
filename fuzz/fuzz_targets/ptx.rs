//! The virtual GPU's parser, linker and lowering: PTX is accepted, or refused with one of its lines.

#![no_main]

use lighter_virtual_gpu::validate;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Err(error) = validate(bytes) else { return };
    // A cubin has several texts, and other things that can be wrong with it.
    if bytes.starts_with(lighter_image::elf::MAGIC) || error.starts_with("there is no memory") {
        return assert!(!error.is_empty());
    }
    let place = error.strip_prefix("line ").and_then(|rest| rest.split_once(" of the PTX: "));
    let (line, why) = place.unwrap_or_else(|| panic!("no line in: {error}"));
    let lines = 1..=bytes.split(|&byte| byte == b'\n').count();
    assert!(lines.contains(&line.parse().unwrap()) && !why.is_empty(), "{error}");
});
