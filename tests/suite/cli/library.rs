//! `lighter lib-dir` and `lighter link-flags`, wherever lighter is installed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Finish, Outcome, built, command, lighter, on_lighter, scratch, source};
use tempfile::TempDir;

use super::{chmod, counter, counts_on_lighter, install};

const LIBRARY: &str = "liblighter_abi.so";

/// A copy of the command and the library in one folder, with a cache of its own.
struct Copy {
    root: TempDir,
    folder: PathBuf,
}

impl Copy {
    fn at(name: &str) -> Self {
        let root = scratch();
        chmod(root.path(), 0o700);
        let folder = root.path().canonicalize().unwrap().join(name);
        for file in ["lighter", LIBRARY] {
            install(&built(file), &folder.join(file));
        }
        Self { root, folder }
    }

    fn cache(&self) -> PathBuf {
        self.root.path().canonicalize().unwrap().join("cache")
    }

    fn temporary(&self) -> PathBuf {
        self.cache().with_file_name("tmp")
    }

    fn lighter(&self) -> Command {
        let mut lighter = command(self.folder.join("lighter"));
        lighter.env("XDG_CACHE_HOME", self.cache()).env("TMPDIR", self.temporary());
        lighter
    }

    fn lib_dir(&self) -> Outcome {
        self.lighter().arg("lib-dir").finish()
    }
}

fn printed(outcome: Outcome) -> PathBuf {
    outcome.succeeds().is_quiet().stdout.trim_end().into()
}

fn assert_serves(folder: &Path, library: &Path) {
    for version in ["", ".19.1", ".20.1", ".21.1", ".22.1", ".23.1"] {
        let link = folder.join(format!("libomptarget.so{version}"));
        assert_eq!(link.canonicalize().unwrap(), library);
    }
}

#[test]
fn the_folder_alone_puts_a_program_on_lighter() {
    let folder = printed(lighter().arg("lib-dir").finish());
    counts_on_lighter(command(counter().compile()).env("LD_LIBRARY_PATH", folder)).is_quiet();
}

#[test]
fn many_processes_make_the_folder_at_once() {
    let copy = Copy::at("bin");
    std::thread::scope(|threads| {
        for _ in 0..16 {
            threads.spawn(|| assert_serves(&printed(copy.lib_dir()), &copy.folder.join(LIBRARY)));
        }
    });
    assert!(!copy.cache().exists());
}

#[test]
fn an_installation_may_move() {
    let root = scratch();
    let [before, after] = ["be fore", "after"].map(|name| root.path().join(name));
    let mut make = command("make");
    make.current_dir(source("..")).arg("install").env_remove("MAKEFLAGS");
    make.arg(format!("RELEASE={}", built("").display()))
        .arg(format!("PREFIX={}", before.display()));
    make.env("XDG_CACHE_HOME", root.path()).finish().succeeds();
    fs::rename(&before, &after).unwrap();
    assert!(after.join("lib/lighter/lighter-static/archive.ld").exists());
    let folder = printed(command(after.join("bin/lighter")).arg("lib-dir").finish());
    let installed = after.canonicalize().unwrap().join("lib/lighter");
    assert!(folder.starts_with(&installed));
    assert_serves(&folder, &installed.join(LIBRARY));
}

#[test]
fn an_awkward_path_gets_its_links_in_the_cache() {
    for name in ["with space", "with:colon", "$LIB"] {
        let copy = Copy::at(name);
        assert!(printed(copy.lib_dir()).starts_with(copy.cache()));
        counts_on_lighter(copy.lighter().arg("run").arg(counter().compile())).is_quiet();
    }
}

#[test]
fn awkward_paths_everywhere_are_refused() {
    let copy = Copy::at("with:colon");
    let mut run = copy.lighter();
    run.env("XDG_CACHE_HOME", copy.root.path().join("a b")).args(["run", "echo", "started"]);
    run.env("TMPDIR", copy.root.path().join("a,b"));
    run.finish().exits(125).prints("':' in .*' ' in .*',' in .*XDG_CACHE_HOME").lacks("started");
}

#[test]
fn a_library_that_others_can_replace_is_refused() {
    for (open, mode) in [(LIBRARY, 0o757), (LIBRARY, 0o775), ("", 0o777)] {
        let copy = Copy::at("bin");
        chmod(&copy.folder.join(open), mode);
        copy.lib_dir().exits(1).prints("will not load .*other users can write");
    }
}

#[test]
fn links_that_others_can_replace_are_not_used() {
    let copy = Copy::at("bin");
    chmod(&printed(copy.lib_dir()), 0o1777);
    assert!(printed(copy.lib_dir()).starts_with(copy.cache()));
    chmod(&copy.cache(), 0o777);
    let temporary = copy.lib_dir().succeeds().prints("warning: .* is temporary").stdout;
    assert!(Path::new(&temporary).starts_with(copy.temporary()));
    copy.lighter().arg("link-flags").finish().exits(1).prints("must not look for its runtime");
    chmod(&copy.temporary(), 0o777);
    copy.lib_dir().exits(1).prints("can write to .*cache.* other users can write to .*tmp");
}

#[test]
fn a_link_to_something_else_is_not_used() {
    let copy = Copy::at("bin");
    let link = printed(copy.lib_dir()).join("libomptarget.so.22.1");
    fs::remove_file(&link).unwrap();
    symlink("../lighter", link).unwrap();
    assert_serves(&printed(copy.lib_dir()), &copy.folder.join(LIBRARY));
}

#[test]
fn a_missing_library_is_named() {
    let copy = Copy::at("bin");
    fs::remove_file(copy.folder.join(LIBRARY)).unwrap();
    copy.lib_dir().exits(1).prints("liblighter_abi.so is in neither");
}

#[test]
fn link_flags_put_a_program_on_lighter() {
    let flags = lighter().arg("link-flags").finish().succeeds().stdout;
    let program = counter().flags(flags.split_whitespace()).compile();
    counts_on_lighter(&mut command(program)).is_quiet();
}

#[test]
fn static_link_flags_leave_no_libomptarget_to_find() {
    let flags = lighter().args(["link-flags", "--static"]).finish().succeeds().stdout;
    let build = counter().flags(flags.split_whitespace()).depends_on(built("liblighter_abi.a"));
    let program = build.compile();
    let loaded = counts_on_lighter(command(&program).env("LD_DEBUG", "files"));
    loaded.prints("file=libomp.so").lacks("calling init: .*libomptarget");
    counts_on_lighter(&mut on_lighter(program)).is_quiet();
}
