//! Compiles a program, once for each content.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::workspace::{source, target, tools};
use crate::{Finish, command};

/// The flag that builds images for the simulator, and for LLVM's host devices.
pub const HOST_OFFLOAD: &str = "-fopenmp-targets=x86_64-pc-linux-gnu";

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// A compiler's command line. Warnings are errors, and `tests/include` is on the include path.
#[derive(Clone, Debug, Hash)]
pub struct Build {
    source: PathBuf,
    compiler: OsString,
    flags: Vec<OsString>,
    inputs: Vec<PathBuf>,
}

impl Build {
    /// An OpenMP program for the simulator, with `-g -O1`. The path is relative to `tests/`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::plain(path).flags(["-g", "-O1", "-fopenmp", HOST_OFFLOAD])
    }

    /// A program with no flags yet, and LLVM 22's compiler for its language.
    pub fn plain(path: impl AsRef<Path>) -> Self {
        let source = source(path);
        let (compiler, warnings): (_, &[_]) = match source.extension().and_then(OsStr::to_str) {
            Some("f90") => ("flang-22", &["-Werror"]),
            Some("cpp") => ("clang++-22", &["-Wall", "-Werror"]),
            _ => ("clang-22", &["-Wall", "-Werror"]),
        };
        Self { source, compiler: compiler.into(), flags: vec![], inputs: vec![] }.flags(warnings)
    }

    /// Uses another compiler.
    pub fn compiler(self, compiler: impl Into<OsString>) -> Self {
        Self { compiler: compiler.into(), ..self }
    }

    /// Adds flags, which follow the source file.
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().into()));
        self
    }

    /// Builds again whenever `file` changes. The source, the headers beside it and those in
    /// `tests/include` need no mention.
    pub fn depends_on(mut self, file: impl AsRef<Path>) -> Self {
        self.inputs.push(source(file));
        self
    }

    /// The output, which has the source's name without its extension.
    #[track_caller]
    pub fn compile(&self) -> PathBuf {
        self.compile_as(self.source.file_stem().unwrap())
    }

    /// The output, under this file name, in a folder that no other build uses.
    #[track_caller]
    pub fn compile_as(&self, name: impl AsRef<Path>) -> PathBuf {
        let folder = target().join(format!("programs/{:016x}", self.fingerprint()));
        fs::create_dir_all(&folder).unwrap();
        let lock = File::open(&folder).unwrap();
        lock.lock().unwrap();
        let output = folder.join(&name);
        if !output.exists() {
            // Only a whole file gets the name, and by-products such as Fortran modules go away.
            let work = tempfile::tempdir_in(&folder).unwrap();
            let mut compiler = command(&self.compiler);
            compiler.current_dir(&work).arg(&self.source).arg("-I").arg(source("include"));
            if self.is_fortran() {
                compiler.env("PATH", path_with_ptxas());
            }
            compiler.args(&self.flags).arg("-o").arg(name.as_ref());
            compiler.finish_within(TIME_LIMIT).succeeds();
            fs::rename(work.path().join(name), &output).unwrap();
        }
        output
    }

    fn is_fortran(&self) -> bool {
        self.source.extension() == Some("f90".as_ref())
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let headers = [self.source.parent().unwrap(), &source("include")].map(headers_in).concat();
        for file in [&self.source].into_iter().chain(&self.inputs).chain(&headers) {
            fs::read(file).unwrap_or_else(|error| panic!("{file:?}: {error}")).hash(&mut hasher);
            // It is part of a kernel's name, by which a double finds the twin.
            file.metadata().unwrap().ino().hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// flang has no `--cuda-path`: it looks for `ptxas`.
fn path_with_ptxas() -> OsString {
    let usual = env::var_os("PATH").unwrap_or_default();
    let folders = [tools().join("gpu/cuda/bin")].into_iter().chain(env::split_paths(&usual));
    env::join_paths(folders).unwrap()
}

fn headers_in(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut headers: Vec<_> = files.filter(|file| file.extension() == Some("h".as_ref())).collect();
    headers.sort();
    headers
}
