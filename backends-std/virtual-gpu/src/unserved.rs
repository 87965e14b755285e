//! NVIDIA's libraries call the real driver, and hold no PTX that could run here.

use lighter_os::log;
use lighter_symbols::Object;
use object::ObjectSymbol;

/// Each library's name, and how the names of its file and of its functions start.
const LIBRARIES: [(&str, &str, &str); 6] = [
    ("the CUDA runtime", "libcudart", "cuda"),
    ("cuBLAS", "libcublas", "cublas"),
    ("cuFFT", "libcufft", "cufft"),
    ("cuRAND", "libcurand", "curand"),
    ("cuSOLVER", "libcusolver", "cusolver"),
    ("cuSPARSE", "libcusparse", "cusparse"),
];

/// Warns of each that is loaded, or that the program imports or has linked in.
pub fn warn_of_unserved_libraries() {
    let objects = lighter_symbols::placed();
    let program = objects.first().and_then(|program| Object::open(program.clone()).ok());
    let elf = program.as_ref().and_then(Object::elf);
    let symbols = elf.iter().flat_map(lighter_image::elf::symbols);
    let names = symbols.filter_map(|symbol| symbol.name().ok());
    let names: Vec<_> = names.filter(|name| name.starts_with("cu")).collect();
    for (library, file, prefix) in LIBRARIES {
        let mut rests = names.iter().filter_map(|name| name.strip_prefix(prefix));
        if rests.any(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()))
            || objects.iter().any(|object| object.is_named(&[file]))
        {
            log::warning_once(format_args!(
                "This program calls {library}, which is not served by the virtual GPU: those \
                 calls do not see its devices or their memory."
            ));
        }
    }
}
