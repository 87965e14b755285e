//! Programs of constructs and routines, with failures. The first byte says of which kind.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'a'..=b'z', program @ ..] => lighter_model::schedule::in_turns(program),
        [b'0'..=b'9', program @ ..] => _ = lighter_model::with_many(program),
        program => _ = [lighter_model::on_growing, lighter_model::on_fixed].map(|on| on(program)),
    }
});
