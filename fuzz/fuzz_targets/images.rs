//! Offload containers and device images, as the runtime and `lighter inspect` read them. All that
//! is handed out lies inside the input, and each refusal says why.

#![no_main]

use lighter_image::container::Container;
use lighter_image::{Image, ImageError, KernelEnvironment};
use lighter_inspect::{Contents, locate};

fn assert_inside(whole: &[u8], part: &[u8]) {
    let (whole, range) = (whole.as_ptr_range(), part.as_ptr_range());
    assert!(part.is_empty() || whole.start <= range.start && range.end <= whole.end);
}

fn accepted<T>(result: Result<T, ImageError>) -> Option<T> {
    result.inspect_err(|error| assert!(!error.0.is_empty())).ok()
}

fn load(image: &Image<'_>) {
    for symbol in image.symbols() {
        assert_inside(image.bytes(), symbol.data);
        if symbol.name.ends_with(KernelEnvironment::SUFFIX) {
            accepted(KernelEnvironment::parse(symbol.data));
        }
    }
    for module in accepted(image.intel_modules()).into_iter().flatten() {
        assert_inside(image.bytes(), module.bytes);
    }
    // A launch writes each argument at its offset in a block of this size.
    for kernel in accepted(image.amd_kernels()).into_iter().flatten() {
        for argument in &kernel.arguments {
            let end = u64::from(argument.offset) + u64::from(argument.size);
            assert!(end <= kernel.kernarg_size.into());
        }
    }
}

fn inspect(image: &Image<'_>) -> Option<()> {
    let mut contents = accepted(Contents::read(image))?;
    assert!(contents.kernels.len() + contents.globals.len() <= 8 * image.bytes().len());
    accepted(contents.add_sources(image));
    let places: Vec<_> = contents.kernels.iter().map(|kernel| (&*kernel.name, 8)).collect();
    assert_eq!(accepted(locate(image, &places))?.len(), places.len());
    Some(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut images = vec![bytes];
    if let Some(container) = accepted(Container::parse(bytes)) {
        images = container.entries.iter().map(|entry| entry.image).collect();
        images.iter().for_each(|image| assert_inside(&bytes[..container.size], image));
    }
    for image in images.into_iter().filter_map(|bytes| accepted(Image::parse(bytes))) {
        load(&image);
        inspect(&image);
    }
});
