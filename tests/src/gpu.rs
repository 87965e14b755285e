//! Programs for GPUs, and the driver doubles that run them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Build, Case, HOST_OFFLOAD, built, tools};

/// Whose GPU and driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Vendor {
    Nvidia,
    Amd,
    Intel,
}

/// A compiler, with its device runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Clang {
    V19,
    V22,
}

/// A path under the folder that `scripts/setup-gpu` fills.
pub fn gpu_tool(path: &str) -> String {
    let folder = tools().join("gpu");
    assert!(folder.exists(), "{folder:?} is missing: run scripts/setup-gpu");
    folder.join(path).to_str().unwrap().into()
}

/// The virtual GPU as a CUDA driver, in a folder that has it under both names that runtimes open.
pub(crate) fn libcuda() -> PathBuf {
    let folder = built("libcuda");
    fs::create_dir_all(&folder).unwrap();
    for name in ["libcuda.so", "libcuda.so.1"] {
        let made = symlink("../liblighter_libcuda.so", folder.join(name));
        assert!(made.is_ok() || folder.join(name).exists(), "{made:?}");
    }
    folder.join("libcuda.so.1")
}

/// Makes `command` find the CUDA driver whose calls do nothing.
pub fn null_driver(command: &mut Command) {
    let flags = ["-O2", "-shared", "-fPIC", "-Wl,-z,nodelete", "-Wl,-soname,libcuda.so.1"];
    let build = Build::plain("bench/null_driver.c").flags(flags);
    let build = build.flags(["-isystem", &gpu_tool("cuda/include")]);
    // LLVM's runtime opens it under the first name.
    let [_, driver] = ["libcuda.so", "libcuda.so.1"].map(|name| build.compile_as(name));
    add_library_folders(command, [driver.parent().unwrap().into()]);
}

fn add_library_folders(command: &mut Command, more: impl IntoIterator<Item = PathBuf>) {
    let earlier = command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH");
    let earlier = earlier.and_then(|(_, folders)| folders).into_iter();
    let folders = env::join_paths(earlier.flat_map(env::split_paths).chain(more)).unwrap();
    command.env("LD_LIBRARY_PATH", folders);
}

/// A Fortran program for NVIDIA GPUs. ptxas refuses `-g` beside `-O1`, so only flang gets that.
pub(crate) fn flang_for_nvidia(path: &Path, architectures: &str) -> Build {
    Build::plain(path)
        .flags(["-g", "-Xflang", "-O1", "-fopenmp", &format!("--offload-arch={architectures}")])
        .flags(["-Xoffload-linker", &format!("-L{}", gpu_tool("llvm22"))])
}

fn runtime_19() -> String {
    gpu_tool("debian/usr/lib/llvm-19/lib")
}

impl Clang {
    /// An OpenMP program with `-O1` and no offload target yet.
    pub fn openmp(self, path: impl AsRef<Path>) -> Build {
        let is_cpp = path.as_ref().extension() == Some("cpp".as_ref());
        let build = Build::plain(path).flags(["-gline-tables-only", "-O1", "-fopenmp"]);
        match self {
            Self::V22 => build,
            Self::V19 => build.compiler(if is_cpp { "clang++-19" } else { "clang-19" }).flags([
                format!("-isystem{}/clang/19/include", runtime_19()),
                format!("-L{}", runtime_19()),
            ]),
        }
    }

    /// The same for the host device: the twin whose kernels AMD's and Intel's doubles run.
    pub fn twin(self, path: impl AsRef<Path>) -> Build {
        self.openmp(path).flags([HOST_OFFLOAD])
    }

    /// The same for NVIDIA GPUs, such as `sm_80,sm_90`.
    pub fn nvidia(self, path: impl AsRef<Path>, architectures: &str) -> Build {
        self.with_nvidias_tools(path).flags([format!("--offload-arch={architectures}")])
    }

    /// The same with an image for the host device and one for sm_80.
    pub fn twin_and_nvidia(self, path: impl AsRef<Path>) -> Build {
        let targets = format!("{HOST_OFFLOAD},nvptx64-nvidia-cuda");
        let flags = [&targets, "-Xopenmp-target=nvptx64-nvidia-cuda", "-march=sm_80"];
        self.with_nvidias_tools(path).flags(flags)
    }

    fn with_nvidias_tools(self, path: impl AsRef<Path>) -> Build {
        let runtime = match self {
            Self::V19 => runtime_19(),
            Self::V22 => gpu_tool("llvm22/libomptarget-nvptx.bc"),
        };
        self.openmp(path).flags([
            format!("--cuda-path={}", gpu_tool("cuda")),
            format!("--libomptarget-nvptx-bc-path={runtime}"),
            "-Wno-unknown-cuda-version".into(),
            "-Xoffload-linker".into(),
            format!("-L{}", gpu_tool("llvm22")),
        ])
    }

    /// The same for AMD GPUs, such as `gfx90a:xnack-`.
    pub fn amd(self, path: impl AsRef<Path>, architectures: &str) -> Build {
        let build =
            self.openmp(path).flags([&format!("--offload-arch={architectures}"), "-nogpulib"]);
        match self {
            Self::V19 => build.flags(["-lomptarget.devicertl"]),
            Self::V22 => {
                build.flags(["-Xoffload-linker", &gpu_tool("llvm22/libomptarget-amdgpu.bc")])
            }
        }
    }
}

impl Vendor {
    /// A program for the GPUs of its double. Only clang 22 builds for Intel's, and it has no
    /// device runtime for them, so the double stands in for that too.
    pub fn build(self, clang: Clang, path: impl AsRef<Path>) -> Build {
        match self {
            Self::Nvidia => clang.nvidia(path, "sm_90"),
            Self::Amd => clang.amd(path, "gfx90a"),
            Self::Intel => clang.openmp(path).flags([
                "-fopenmp-targets=spirv64-intel",
                "-nogpulib",
                "-Xoffload-linker",
                "--allow-partial-linkage",
            ]),
        }
    }

    /// The programs that are run on its GPUs, each with its compiler.
    pub fn programs(self) -> impl Iterator<Item = (String, Clang)> {
        include_str!("../bundle/programs.tsv").lines().skip(1).filter_map(move |row| {
            let cells: Vec<_> = row.split('\t').collect();
            let clang = match cells[1 + self as usize] {
                "19" => Clang::V19,
                "22" => Clang::V22,
                _ => return None,
            };
            Some((format!("programs/{}", cells[0]), clang))
        })
    }

    /// Builds a program, runs it on lighter and the double, and judges it by its tags.
    pub fn judge(self, clang: Clang, path: &str) {
        let case = Case::read(path);
        let twin = clang.twin(path).flags(case.gpu_flags());
        let twins = if self.runs_twins() { case.compile(&twin) } else { vec![] };
        let build = self.build(clang, path).flags(case.gpu_flags());
        case.run_with(&build, |command| self.install(command, &twins));
    }

    /// What its double needs to run the kernels of the program whose twin this is.
    pub fn twins(self, twin: Build) -> Vec<PathBuf> {
        self.runs_twins().then(|| twin.compile()).into_iter().collect()
    }

    /// NVIDIA's double runs the image's own code, on the virtual GPU.
    fn runs_twins(self) -> bool {
        self != Self::Nvidia
    }

    /// Its driver double, under the name that a program opens.
    pub fn double(self) -> PathBuf {
        let (source, headers, name) = match self {
            Self::Nvidia => ("cuda", "cuda/include", "libcuda.so.1"),
            Self::Amd => ("hsa", "debian/usr/include", "libhsa-runtime64.so.1"),
            Self::Intel => ("level_zero", "debian/usr/include", "libze_double.so"),
        };
        Build::plain(format!("doubles/{source}.cpp"))
            .flags([
                "-std=c++20",
                "-g",
                "-shared",
                "-fPIC",
                "-fvisibility=hidden",
                "-Wl,-z,nodelete",
            ])
            .flags(["-isystem", &gpu_tool(headers), &format!("-Wl,-soname,{name}")])
            .flags((self == Self::Nvidia).then(|| format!("-DVIRTUAL_GPU={:?}", libcuda())))
            .compile_as(name)
    }

    /// Makes `command` find the double in place of the driver, and the double find `twins`.
    /// A command may get several vendors' doubles.
    pub fn install(self, command: &mut Command, twins: &[PathBuf]) {
        let double = self.double();
        let mut folders = vec![double.parent().unwrap().into()];
        if self == Self::Intel {
            folders.push(gpu_tool("debian/usr/lib/x86_64-linux-gnu").into());
            command.env("ZE_ENABLE_ALT_DRIVERS", &double);
            command.envs(
                ["ZE_ENABLE_VALIDATION_LAYER", "ZE_ENABLE_PARAMETER_VALIDATION"]
                    .map(|name| (name, "1")),
            );
        }
        add_library_folders(command, folders);
        command.env("DOUBLE_TWINS", env::join_paths(twins).unwrap()).env("DOUBLE_PATH", double);
    }
}
