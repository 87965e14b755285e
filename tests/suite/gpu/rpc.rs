//! The RPC server: with LLVM's own client on the virtual GPU, and with a stand-in for the GPU libc
//! that plays whole warps there and on the HSA double.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use lighter_tests::{Build, Case, Clang, Finish, Outcome, Vendor, lighter, on_lighter, scratch};
use rustix::process::Signal;

use super::builds::AS_PTX;
use crate::jit;

const KERNELS: &str = "fixtures/rpc/kernels.c";
const HOST_CALLS: &str = "programs/regions/host_calls.c";
const GOES_ON: &str = "the program goes on";

/// `requests.cpp`, with an image that has one version's client.
struct Requests {
    vendor: Vendor,
    program: PathBuf,
    twins: Vec<PathBuf>,
}

impl Requests {
    fn new(vendor: Vendor, version: u32) -> Self {
        Self::with_flags(vendor, version, &[])
    }

    fn with_flags(vendor: Vendor, version: u32, flags: &[&str]) -> Self {
        let requests = Build::plain("fixtures/rpc/requests.cpp").flags(["-std=c++20", "-c"]);
        let whole = |build: Build| {
            let build = build.flags([requests.compile_as("requests.o")]).flags(flags);
            build.flags([&format!("-DVERSION={version}"), "-lstdc++"])
        };
        let clang = if version == 19 { Clang::V19 } else { Clang::V22 };
        let program = whole(vendor.build(clang, KERNELS)).compile();
        Self { vendor, program, twins: vendor.twins(whole(clang.twin(KERNELS))) }
    }

    fn run(&self, case: &str) -> Outcome {
        self.run_with(case, &[])
    }

    fn run_with(&self, case: &str, settings: &[(&str, &str)]) -> Outcome {
        let (mut command, folder) = (on_lighter(&self.program), scratch());
        match self.vendor {
            Vendor::Amd => self.vendor.install(command.arg("64"), &self.twins),
            _ => _ = command.arg("32").env("LIGHTER_VIRTUAL_GPU", "1"),
        }
        command.arg(case).envs(settings.iter().copied()).current_dir(&folder).finish()
    }

    fn are_served(&self) {
        for case in
            ["output", "files", "memory", "host_calls", "callbacks", "unanswered", "deserter"]
        {
            self.run(case).succeeds().prints(GOES_ON).lacks("omptarget");
        }
        self.run("exit").exits(42).is_quiet().prints("^last words$");
        let aborted = self.run("abort").is_quiet().prints("^last words$");
        assert_eq!(aborted.status.signal(), Some(Signal::ABORT.as_raw()));
    }
}

#[test]
fn every_opcode_is_served_on_cuda() {
    for version in [19, 22, 23] {
        Requests::new(Vendor::Nvidia, version).are_served();
    }
}

#[test]
fn every_opcode_is_served_on_hsa() {
    for version in [22, 23] {
        Requests::new(Vendor::Amd, version).are_served();
    }
}

#[test]
fn a_large_heap_is_not_allocated_twice_on_cuda() {
    let settings = [("LIBOMPTARGET_HEAP_SIZE", "1073741824"), ("LIBOMPTARGET_DEBUG", "Alloc:2")];
    for (version, bytes) in [(19, 1 << 30), (22, 64 << 20)] {
        let outcome = Requests::new(Vendor::Nvidia, version).run_with("memory", &settings);
        outcome.succeeds().prints(&format!("Allocated {bytes} bytes of Device memory"));
    }
}

#[test]
fn a_bad_request_ends_the_program_by_name() {
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        let requests = Requests::new(vendor, 22);
        for (case, message) in [
            ("unknown_opcode", "the unknown opcode 0x6300004d$"),
            ("foreign_opcode", "the unknown opcode 0x66000003$"),
            ("failed_callback", "a callback failed with 0x1000 on .* opcode 0x66000005$"),
            ("bad_free", "a kernel frees 0x1230, which is no live allocation"),
            ("null_stream", "a kernel's fclose is on a null stream"),
            ("null_function", "host call is to a null function"),
        ] {
            requests.run(case).fails().prints(message).lacks(GOES_ON);
        }
    }
    let outcome = Requests::new(Vendor::Nvidia, 22).run("too_many_lanes");
    outcome.fails().prints("the lanes 0x10000000000 in a warp of 32");
}

#[test]
fn a_client_of_unknown_size_is_named() {
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        let outcome = Requests::with_flags(vendor, 22, &["-DCLIENT_BYTES=600"]).run("files");
        outcome.fails().prints("RPC client __llvm_rpc_client has 600 bytes");
    }
}

/// `sm_90::` has the usual cubin.
#[test]
fn llvms_client_is_found_in_each_kind_of_image() {
    let linked_whole = ["-O3", "-foffload-lto", "-Wno-unused-command-line-argument"];
    for flags in [&["-O0"][..], &linked_whole, &AS_PTX, &jit::FLAGS] {
        let build = Clang::V22.nvidia(HOST_CALLS, "sm_80").flags(flags);
        Case::read(HOST_CALLS).run_on_virtual_gpu(&build);
    }
}

#[test]
fn only_an_image_that_uses_its_client_gets_a_server() {
    let log = |path| {
        let mut command = lighter();
        command.args(["run", "--virtual-gpu"]).arg(Case::read(path).build_for_nvidia().compile());
        command.env("LIBOMPTARGET_DEBUG", "Module").finish().succeeds()
    };
    log(HOST_CALLS).prints("Serving the image's RPC client, of LLVM 20 to 22");
    log("fixtures/virtual_gpu/output.c").lacks("RPC");
}

fn process_under(tool: &str, case: &str) -> Outcome {
    let program = Clang::V22.nvidia("fixtures/rpc/process.c", "sm_90").compile();
    lighter().args([tool, "--virtual-gpu"]).arg(program).arg(case).finish()
}

fn process(case: &str) -> Outcome {
    process_under("run", case).is_quiet()
}

#[test]
fn an_idle_server_sleeps_until_the_next_launch() {
    process("idle").succeeds();
}

#[test]
fn a_forked_child_gets_a_server_of_its_own() {
    process("fork").succeeds();
}

#[test]
fn a_host_call_may_exit() {
    process("exit").exits(7);
}

/// That is what the server calls for a kernel's `exit`.
#[test]
fn tools_report_after_quick_exit() {
    process_under("check", "quick_exit").exits(7).prints("^lighter check: 0 errors");
    process_under("profile", "quick_exit").exits(7).prints(r"process\.c:\d+ +\(kernel\)");
}
