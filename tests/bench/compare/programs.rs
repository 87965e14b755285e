//! How the timed programs are built.

use std::path::PathBuf;

use lighter_tests::{Build, Clang, HOST_OFFLOAD};

/// Without `-g`, because LLVM's runtime is fastest when variables have no names.
pub fn build(file: &str) -> Build {
    let build = Build::plain(format!("bench/{file}")).flags(["-O2", "-fopenmp", HOST_OFFLOAD]);
    if !file.ends_with(".f90") {
        return build.flags(["-fopenmp-version=52", "-fopenmp-extensions", "-lm"]);
    }
    let entry_points = Build::plain("bench/flang_entry_points.c").flags(["-O2", "-fopenmp"]);
    let library = entry_points.flags(["-shared", "-fPIC"]).compile_as("libentry_points.so");
    let folder = library.parent().unwrap().display();
    build.flags([format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lentry_points".into()])
}

/// GCC's build of `overhead.c`, and the plug-in that gives its libgomp a device.
pub fn for_libgomp() -> [PathBuf; 2] {
    let gcc = |file| Build::plain(file).compiler("gcc").flags(["-O2"]);
    let program = gcc("bench/overhead.c").flags(["-fopenmp", "-foffload=disable"]);
    let plugin = gcc("bench/gomp_device.c").flags(["-shared", "-fPIC"]);
    [program.compile(), plugin.compile_as("libgomp-plugin-nvptx.so.1")]
}

pub fn for_sm_90(file: &str) -> Build {
    Clang::V22.nvidia(format!("bench/{file}"), "sm_90").flags(["-O2", "-fopenmp-version=52", "-lm"])
}

/// The program that calls liboffload, and the image that it loads.
pub fn liboffload() -> [PathBuf; 2] {
    let flags =
        ["-isystem/usr/lib/llvm-22/include/offload", "-L/usr/lib/llvm-22/lib", "-lLLVMOffload"];
    let image = Build::plain("fixtures/offload/kernels.c").flags(["-O2", "-shared", "-fPIC"]);
    [Build::plain("bench/liboffload.c").flags(flags).flags(["-O2"]).compile(), image.compile()]
}

/// So many different libraries that offload.
pub fn libraries(count: usize) -> Vec<PathBuf> {
    let first = build("libraries.c").flags(["-DLIBRARY", "-shared", "-fPIC"]).compile_as("0.so");
    let copy = |number| {
        let path = first.with_file_name(format!("{number}.so"));
        std::fs::copy(&first, &path).unwrap();
        path
    };
    (1..=count).map(copy).collect()
}
