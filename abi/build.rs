//! Gives the shared library libomptarget's soname and symbol version.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
    println!("cargo::rerun-if-changed=versions.map");
    // Exit handlers and other threads may use the runtime after its last user has been closed.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libomptarget.so.22.1,-z,nodelete");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--version-script={script}");
}
