//! Gives the shared library libomptarget's soname and symbol version, and adds flang's entry points.

/// libomp defines these, under these versions, and forwards them to the next library in the search
/// order. A preloaded lighter comes before libomp, so it answers to libomp's versions too.
const FORWARDED: [(&str, &[&str]); 2] = [
    (
        "VERSION",
        &[
            "omp_get_device_from_uid",
            "omp_get_interop_int",
            "omp_get_interop_name",
            "omp_get_interop_ptr",
            "omp_get_interop_rc_desc",
            "omp_get_interop_str",
            "omp_get_interop_type_desc",
            "omp_get_uid_from_device",
        ],
    ),
    ("OMP_6.0", &["omp_get_device_from_uid", "omp_get_uid_from_device"]),
];

fn main() {
    println!("cargo::rerun-if-changed=src/omptarget/flang.s");
    cc::Build::new()
        .file("src/omptarget/flang.s")
        .link_lib_modifier("+whole-archive")
        .compile("flang");

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
    println!("cargo::rerun-if-changed=versions.map");
    // Exit handlers and other threads may use the runtime after its last user has been closed.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libomptarget.so.22.1,-z,nodelete");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--version-script={script}");
    for (version, names) in FORWARDED {
        for name in names {
            println!("cargo::rustc-link-arg-cdylib=-Wl,--defsym=\"{name}@{version}\"={name}");
        }
    }
}
