//! The GPU back ends, on driver doubles and on the virtual GPU.

pub mod bench;
mod builds;
mod drivers;
mod failures;
mod heap;
mod in_place;
mod kernels;
mod launches;
mod no_loop;
mod programs;
mod rpc;
mod transfers;
mod vendors;

/// Makes a module of tests for each function, with one test for each vendor.
macro_rules! on_each {
    ($vendors:tt: $($test:ident),+ $(,)?) => { $(on_each!(@ $test $vendors);)+ };
    (@ $test:ident [$($name:ident = $vendor:ident),+]) => {
        mod $test {
            $(
                #[test]
                fn $name() {
                    crate::gpu::bench::isolated(lighter_tests::Vendor::$vendor, super::$test);
                }
            )+
        }
    };
    ($($test:ident),+ $(,)?) => {
        on_each!([cuda = Nvidia, hsa = Amd, level_zero = Intel]: $($test),+);
    };
}
use on_each;
