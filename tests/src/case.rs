//! A program that says in comments how to build, run and judge it. `docs/testing.md` lists the tags.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::gpu::{flang_for_nvidia, libcuda};
use crate::{Build, Clang, Finish, Outcome, built, lighter, on_llvm, scratch, source};

/// Builds, runs and judges the program at `path`, which is relative to `tests/`.
pub fn judge(path: &str) {
    let case = Case::read(path);
    case.run(&case.build());
}

/// The same for its build for an H100, on the virtual GPU.
pub fn judge_on_virtual_gpu(path: &str) {
    let case = Case::read(path);
    case.run_on_virtual_gpu(&case.build_for_nvidia());
}

/// A source file and its tags.
#[derive(Debug)]
pub struct Case {
    path: PathBuf,
    text: String,
}

impl Case {
    /// Reads the file at `path`, which is relative to `tests/`.
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = source(path);
        let text =
            std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        Self { path, text }
    }

    /// The value of each comment line of the form `// NAME: value`.
    pub fn tagged(&self, name: &str) -> Vec<&str> {
        let comments = self.text.lines().filter_map(|line| line.strip_prefix(self.comment()));
        comments.filter_map(|text| text.strip_prefix(name)?.strip_prefix(": ")).collect()
    }

    /// Its build for the simulator.
    pub fn build(&self) -> Build {
        let build = Build::new(&self.path).flags(self.words("FLAGS"));
        if !self.is_fortran() {
            return build;
        }
        // flang's kernels call routines that LLVM's runtime lacks, so they link only to lighter.
        let flags = lighter().arg("link-flags").finish().succeeds().stdout;
        build.flags(flags.split_whitespace()).depends_on(built("liblighter_abi.so"))
    }

    /// Its build for sm_90, which keeps its PTX.
    pub fn build_for_nvidia(&self) -> Build {
        let build = match self.is_fortran() {
            true => flang_for_nvidia(&self.path, "sm_90"),
            false => Clang::V22.nvidia(&self.path, "sm_90"),
        };
        build.flags(self.gpu_flags())
    }

    /// What its tags add to a build for a GPU.
    pub fn gpu_flags(&self) -> Vec<&str> {
        [self.words("FLAGS"), self.words("GPU-FLAGS")].concat()
    }

    /// Runs what `build` makes, once for each `ENV` line, and judges each run.
    pub fn run(&self, build: &Build) {
        self.run_with(build, |_| ());
    }

    /// As [`run`](Self::run), for a build for NVIDIA's GPUs.
    pub fn run_on_virtual_gpu(&self, build: &Build) {
        let prepare = |command: &mut Command| {
            if is_on_llvm() {
                self.use_libcuda(command);
            }
        };
        self.run_as(build, &["--virtual-gpu"], prepare);
    }

    /// Gives `command` the virtual GPU as its CUDA driver, which LLVM's runtime can use too.
    pub fn use_libcuda(&self, command: &mut Command) {
        let is_unified = self.text.contains("requires unified_shared_memory");
        command.env("LD_LIBRARY_PATH", libcuda().parent().unwrap());
        command.envs(is_unified.then_some(("LIBCUDA_HOST_MEMORY", "1")));
    }

    /// The program that `build` makes, and then its library if it has one.
    pub fn compile(&self, build: &Build) -> Vec<PathBuf> {
        let library = (self.text.contains("#ifdef LIBRARY")).then(|| {
            build.clone().flags(["-DLIBRARY", "-shared", "-fPIC"]).compile_as("library.so")
        });
        [build.compile()].into_iter().chain(library).collect()
    }

    /// As [`run`](Self::run), once `prepare` has changed the command.
    pub fn run_with(&self, build: &Build, prepare: impl Fn(&mut Command)) {
        self.run_as(build, &[], prepare);
    }

    fn run_as(&self, build: &Build, options: &[&str], prepare: impl Fn(&mut Command)) {
        let files = self.compile(build);
        let environments = self.tagged("ENV");
        for settings in if environments.is_empty() { vec![""] } else { environments } {
            let settings = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
            let folder = scratch();
            let mut command = self.start(options, &files[0]);
            prepare(&mut command);
            self.check(command.args(&files[1..]).envs(settings).current_dir(&folder).finish());
        }
    }

    /// Holds an outcome against the tags.
    pub fn check(&self, outcome: Outcome) {
        let (fatal, expected) = (!self.tagged("FATAL").is_empty(), self.tagged("EXPECT"));
        let mut outcome = if fatal { outcome.fails() } else { outcome.succeeds() };
        if !fatal && expected.is_empty() {
            outcome = outcome.is_quiet();
        }
        outcome = expected.into_iter().fold(outcome, Outcome::prints);
        outcome = self.tagged("REJECT").into_iter().fold(outcome, Outcome::lacks);
        self.places().fold(outcome, |outcome, place| outcome.prints(&place));
    }

    fn start(&self, options: &[&str], program: &Path) -> Command {
        if is_on_llvm() {
            return on_llvm(program);
        }
        let words = self.words("COMMAND");
        let mut command = lighter();
        command.args(if words.is_empty() { vec!["run"] } else { words });
        command.args(options).arg("--").arg(program);
        command
    }

    /// A pattern for `file:line` of each line that ends in a `HERE` comment.
    fn places(&self) -> impl Iterator<Item = String> {
        let file = regex_lite::escape(&self.path.file_name().unwrap().to_string_lossy());
        let mark = format!("{}HERE", self.comment());
        let marked = self.text.lines().zip(1..).filter(move |(line, _)| line.ends_with(&mark));
        marked.map(move |(_, number)| format!(r"{file}:{number}\b"))
    }

    /// The words of all lines with this tag.
    pub fn words(&self, name: &str) -> Vec<&str> {
        self.tagged(name).into_iter().flat_map(str::split_whitespace).collect()
    }

    fn is_fortran(&self) -> bool {
        self.path.extension() == Some("f90".as_ref())
    }

    fn comment(&self) -> &'static str {
        if self.is_fortran() { "! " } else { "// " }
    }
}

fn is_on_llvm() -> bool {
    std::env::var_os("LIGHTER_TEST_ON_LLVM").is_some()
}
