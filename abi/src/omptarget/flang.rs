//! Where the entry points in `flang.s` lead.

macro_rules! forward_to_simulator {
    ($($name:ident)*) => {$(
        std::arch::global_asm!(
            concat!(".globl lighter", stringify!($name)),
            concat!(".type lighter", stringify!($name), ", @function"),
            concat!("lighter", stringify!($name), ": jmp {}"),
            sym lighter_sim::flang::$name,
        );
    )*};
}

lighter_sim::flang_entry_points!(forward_to_simulator! {});
