//! Programs of constructs and routines, with failures, on the engine and on the model.

#![no_main]

libfuzzer_sys::fuzz_target!(|program: &[u8]| {
    lighter_model::on_growing(program);
    lighter_model::on_fixed(program);
});
