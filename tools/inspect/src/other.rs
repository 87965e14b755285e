//! Says what a file seems to be when it is nothing that `lighter inspect` reads.

use lighter_image::ImageError;

const REBUILD: &str = "; `ocloc compile --format zebin` writes a form that lighter reads";

/// Formats that people mistake for ours, by their first bytes.
const RELATIVES: &[(&[u8], &str)] = &[
    (b"\x7fELF\x01", "a 32-bit ELF file"),
    (b"\x7fELF\x02\x02", "a big-endian ELF file"),
    (b"\x50\xed\x55\xba", "a CUDA fat binary; `cuobjdump -xelf all` takes out its cubins"),
    (b"__CLANG_OFFLOAD_BUNDLE__", "an offload bundle; `clang-offload-bundler` unpacks it"),
    (b"CCOB", "a compressed offload bundle; `clang-offload-bundler` unpacks it"),
    (b"CISA", "vISA code, not its debug data"),
    (b"; ModuleID", "LLVM IR as text; `llvm-as` turns it into bitcode"),
    (b"; SPIR-V", "SPIR-V as text; `spirv-as` turns it into a module"),
    (b"#!", "a script"),
];

/// The error for a format that is recognised and not read.
pub(crate) fn relative(bytes: &[u8]) -> Option<ImageError> {
    if bytes.starts_with(b"CTNI") {
        return Some(seems(&format!(
            "Intel patch-token (CTNI) data, not vISA debug data{REBUILD}"
        )));
    }
    if bytes.starts_with(lighter_image::elf::MAGIC) && bytes.get(16..18) == Some(b"\x04\xff") {
        return Some(seems(&format!("an Intel patch-token binary{REBUILD}")));
    }
    RELATIVES.iter().find(|(magic, _)| bytes.starts_with(magic)).map(|(_, what)| seems(what))
}

/// The error for any other file.
pub(crate) fn unknown(bytes: &[u8]) -> ImageError {
    let head = &bytes[..bytes.len().min(4096)];
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    match infer::get(head) {
        _ if bytes.is_empty() => ImageError("the file is empty".into()),
        _ if is_text => seems("text"),
        Some(known) => seems(&format!("a .{} file ({})", known.extension(), known.mime_type())),
        None => seems(&format!(
            "data of an unknown format, starting {:02x?}",
            &head[..head.len().min(8)]
        )),
    }
}

fn seems(what: &str) -> ImageError {
    ImageError(format!("not a file that lighter can inspect: it seems to be {what}"))
}
