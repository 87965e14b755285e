//! The entry points that flang's kernels for the simulator call. They are exported so that such an
//! image links; the simulator binds them when it loads the image.

macro_rules! export_from_simulator {
    ($($name:ident)*) => {$(
        std::arch::global_asm!(
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            concat!(stringify!($name), ": jmp {}"),
            sym lighter_sim::flang::$name,
        );
    )*};
}

lighter_sim::flang_entry_points!(export_from_simulator! {});
