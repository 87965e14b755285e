//! Runs PTX that is written by hand, through the driver's functions. Expected values follow from
//! NVIDIA's PTX manual.

mod floats;
mod integers;
mod linking;
mod memory;
mod refusals;
mod warps;

use std::ffi::CString;
use std::ptr::{null, null_mut};

use lighter_virtual_gpu::driver::*;

const HEADER: &str = ".version 8.5\n.target sm_90\n.address_size 64\n";

/// A kernel in which `%data` points at the thread's own word of the buffer, `%all` at the first,
/// and `%t` is the thread's number in the grid. `%rd0` holds the word, and is stored there at the end.
fn kernel(globals: &str, body: &str) -> String {
    format!(
        "{HEADER}{globals}
        .visible .entry test(.param .u64 buffer) {{
          .reg .pred %p<4>; .reg .b16 %rs<4>; .reg .b32 %r<8>, %t; .reg .b64 %rd<8>, %all, %data;
          ld.param.u64 %all, [buffer];
          mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %t, %tid.x;
          mad.lo.u32 %t, %r0, %r1, %t;
          mad.wide.u32 %data, %t, 8, %all;
          ld.global.u64 %rd0, [%data];
          {body}
          st.global.u64 [%data], %rd0;
        }}"
    )
}

/// Runs the kernel `test` on `data`, in blocks of `threads`, with a thread for each word.
fn launch(ptx: &str, threads: usize, data: &mut [u64]) {
    let (ptx, size) = (CString::new(ptx).unwrap(), size_of_val(data));
    let (mut context, mut module, mut function, mut buffer) = (None, null_mut(), null(), 0);
    let (blocks, host) = ((data.len() / threads) as u32, data.as_mut_ptr() as usize);
    let succeeds = |status| assert_eq!(status, 0, "{}", ptx.to_string_lossy());
    succeeds(cuDevicePrimaryCtxRetain(Some(&mut context), 0));
    succeeds(cuCtxSetCurrent(context));
    succeeds(cuMemAlloc_v2(Some(&mut buffer), size));
    // SAFETY: each pointer is to what the manual asks for, and the module lives until the end.
    unsafe {
        succeeds(cuModuleLoadDataEx(Some(&mut module), ptx.as_ptr().cast(), 0, null(), null()));
        succeeds(cuModuleGetFunction(Some(&mut function), &*module, c"test".as_ptr()));
        succeeds(cuMemcpyAsync(buffer, host, size, None));
        let (arguments, threads) = ([(&raw const buffer).cast()], threads as u32);
        let (function, arguments) = (&*function, arguments.as_ptr());
        succeeds(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, None, arguments, null()));
        succeeds(cuMemcpyAsync(host, buffer, size, None));
        succeeds(cuModuleUnload(Some(Box::from_raw(module))));
    }
    succeeds(cuMemFree_v2(buffer));
}

/// What each thread of a grid leaves in `%rd0`, which starts as zero.
fn run_grid(globals: &str, body: &str, blocks: usize, threads: usize) -> Vec<u64> {
    let mut data = vec![0; blocks * threads];
    launch(&kernel(globals, body), threads, &mut data);
    data
}

/// Checks what each thread of one block leaves in `%r0`.
#[track_caller]
fn check_threads(globals: &str, body: &str, threads: u32, expected: impl Fn(u32) -> u32) {
    let found = run_grid(globals, &format!("{body}\ncvt.u64.u32 %rd0, %r0;"), 1, threads as usize);
    assert_eq!(found, (0..threads).map(|t| expected(t).into()).collect::<Vec<u64>>(), "{body}");
}

/// Checks that some instructions leave each value in `%rs0`, `%r0`, `%rd0` or `%p0`, whichever of
/// those they name first.
#[track_caller]
fn check(cases: &[(&str, u64)]) {
    for &(code, expected) in cases {
        let results = [
            ("%rs0", "cvt.u64.u16 %rd0, %rs0;"),
            ("%r0", "cvt.u64.u32 %rd0, %r0;"),
            ("%p0", "selp.b64 %rd0, 1, 0, %p0;"),
            ("%rd0", ""),
        ];
        let named = results.iter().filter_map(|(name, widen)| Some((code.find(name)?, widen)));
        let found = run_grid("", &format!("{code};\n{}", named.min().unwrap().1), 1, 1)[0];
        assert_eq!(found, expected, "{code} gives {found:#x}, not {expected:#x}");
    }
}
