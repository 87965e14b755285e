//! Dumps of images, and images that are of no use.

use std::fs;
use std::path::{Path, PathBuf};

use lighter_tests::{
    Build, Clang, Finish, HOST_OFFLOAD, Outcome, Vendor, gpu_tool, on_lighter, scratch,
};

use super::{SMALL, small};
use crate::gpu::bench::{KERNELS, image_of};

const X86_64: u8 = 62;
const AMDGPU: u8 = 224;

fn dump(program: &Path, filter: &str, folder: &Path) -> Outcome {
    on_lighter(program).env("LIBOMPTARGET_DEBUG", filter).current_dir(folder).finish().succeeds()
}

/// The name and the bytes of each file, by name.
fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
    };
    let mut files: Vec<_> = entries.map(read).collect();
    files.sort();
    files
}

#[test]
fn only_its_own_name_dumps_an_image() {
    let (program, folder) = (small(), scratch());
    let stage = |name| (format!("small_{name}_image0.bin"), image_of(&program));
    dump(&program, "all:4,omptarget:4", folder.path());
    assert!(files(folder.path()).is_empty());
    dump(&program, "all,binarydump", folder.path())
        .prints("^omptarget --> Saved loaded image to small_loaded_image0.bin$")
        .prints("Registering");
    assert!(files(folder.path()) == [stage("loaded")]);
    dump(&program, "BinaryDump:3", folder.path()).prints("Saved input image to");
    assert!(files(folder.path()) == [stage("input"), stage("loaded")]);
}

#[test]
fn ranks_that_share_a_folder_lose_no_image() {
    let programs = [small(), Build::new(SMALL).flags(["-g0", "-DNO_INTEROP"]).compile()];
    let folder = scratch();
    std::thread::scope(|scope| {
        for program in programs.iter().cycle().take(8) {
            scope.spawn(|| dump(program, "BinaryDump", folder.path()).prints("Saved loaded"));
        }
    });
    let (names, mut saved): (Vec<_>, Vec<_>) = files(folder.path()).into_iter().unzip();
    let mut images = programs.map(|program| image_of(&program));
    saved.sort();
    images.sort();
    assert!(saved == images && names.contains(&"small_loaded_image0.bin".into()), "{names:?}");
}

#[test]
fn an_unwritable_folder_fails_only_the_dump() {
    // Not even root can make a file there.
    dump(&small(), "BinaryDump", "/proc".as_ref())
        .prints(r"^omptarget --> Error saving loaded image : \w");
}

/// A copy of `program` in `folder`, with `bytes` at `offset` in its image for an ELF `machine`.
fn altered(program: &Path, folder: &Path, machine: u8, offset: usize, bytes: &[u8]) -> PathBuf {
    let mut file = fs::read(program).unwrap();
    let is_image = |header: &[u8]| header.starts_with(b"\x7fELF") && header[18] == machine;
    let start = file.windows(20).rposition(is_image).unwrap();
    file[start + offset..][..bytes.len()].copy_from_slice(bytes);
    let copy = folder.join("altered");
    // A file that this process had open for writing might be busy in another test's child.
    fs::write(folder.join("bytes"), file).unwrap();
    lighter_tests::command("install").arg(folder.join("bytes")).arg(&copy).finish().succeeds();
    copy
}

#[test]
fn a_damaged_or_foreign_image_is_described() {
    let cases: [(usize, &[u8], &str); 3] = [
        (0, b"junk", r"\d+ bytes of no known image format"),
        (
            40,
            &[0xff; 3],
            r"a truncated or corrupt ELF image of \d+ bytes \(the section header table",
        ),
        (18, &[183], "ELF machine 183"),
    ];
    for (offset, bytes, found) in cases {
        let folder = scratch();
        let mut command = on_lighter(altered(&small(), folder.path(), X86_64, offset, bytes));
        let message = format!(
            r"No images found .* Found 1 image\(s\): \({found}.*\n(.*\n)*.*sim devices run x86_64"
        );
        command.finish().fails().prints(&message).lacks("unavailable");
        (command.env("OMP_TARGET_OFFLOAD", "default").finish().succeeds())
            .prints(&message)
            .prints("Target regions run on the host");
    }
}

#[test]
fn an_image_that_is_passed_over_gets_a_warning() {
    let source = "fixtures/cli/count_devices.c";
    let runtime = gpu_tool("llvm22/libomptarget-amdgpu.bc");
    let triples = format!("{HOST_OFFLOAD},amdgcn-amd-amdhsa");
    let flags = [&triples, "-Xopenmp-target=amdgcn-amd-amdhsa", "-march=gfx1100", "-nogpulib"];
    let program = Clang::V22
        .openmp(source)
        .flags(flags)
        .flags(["-Xoffload-linker-amdgcn-amd-amdhsa", &runtime])
        .compile();

    // Without the driver, a program with images for several kinds of device is nothing unusual.
    on_lighter(&program).finish().succeeds().is_quiet();
    let mut command = on_lighter(&program);
    Vendor::Amd.install(&mut command, &[Clang::V22.twin(KERNELS).compile()]);
    (command.finish().succeeds())
        .prints(r"warning: The hsa devices run .*gfx90a.*, and are not used\. Found 2 .*gfx1100");

    let folder = scratch();
    let outcome =
        on_lighter(altered(&program, folder.path(), AMDGPU, 0, b"junk")).finish().succeeds();
    let outcome =
        outcome.prints(r"warning: Ignoring a device image of the program: it is \d+ bytes of no");
    assert_eq!(outcome.stderr.lines().count(), 1);
}
