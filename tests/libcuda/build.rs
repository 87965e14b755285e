//! LLVM's runtime closes the driver at exit, while the virtual GPU's threads may still be in it.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
