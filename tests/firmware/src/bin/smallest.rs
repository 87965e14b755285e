//! The engine with as little as possible around it, to measure its flash. The compiler cannot see
//! which construct this runs or whether it is observed, so it keeps the code for all of them.

#![no_std]
#![no_main]

use core::hint::black_box;

use lighter_core::Directive;
use lighter_firmware::offload;

#[cortex_m_rt::entry]
fn main() -> ! {
    offload::start();
    loop {
        let (directive, entries, kernel, audience) =
            black_box((Directive::Target, &[][..], None, None));
        _ = black_box(offload::run(directive, entries, kernel, audience));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    cortex_m::asm::udf()
}
