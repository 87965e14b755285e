//! `cargo install --git`, whose command carries its libraries.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use lighter_tests::{Build, Finish, command, scratch, source};

use crate::{User, chmod, ids, open_scratch, solves_on_lighter};

/// What the installation's folder holds: the command, the example, and a quicker program.
struct Installed<'a>(&'a Path);

/// One test, because the installation takes minutes.
#[test]
fn the_command_from_git_works_alone() {
    let root = open_scratch();
    install_from_git(root.path());
    let names = fs::read_dir(root.path().join("bin")).unwrap().map(|at| at.unwrap().file_name());
    assert_eq!(names.collect::<Vec<_>>(), ["lighter"]);
    let counter = Build::new("fixtures/cli/count_devices.c").compile();
    let mut copy = command("cp");
    copy.args([&counter, &source("../examples/heat.c"), root.path()]).finish().succeeds();
    command("chmod").args(["-R", "u=rwX,go=rX"]).arg(root.path()).finish().succeeds();

    let installed = Installed(root.path());
    installed.runs_and_links_the_example();
    installed.serves_64_ranks_at_once();
    installed.needs_no_home();
    installed.replaces_a_truncated_library();
    installed.names_its_folder_after_the_bytes();
    installed.uses_no_place_that_others_can_write();
}

/// The repository holds the files as they are now, whatever the state of the checkout's own, and
/// is gone afterwards, as is cargo's copy.
fn install_from_git(root: &Path) {
    let work = scratch();
    let [repository, home] = ["lighter.git", "cargo"].map(|name| work.path().join(name));
    let git = |arguments: &[&str]| {
        let mut git = command("git");
        git.env_clear().env("PATH", env!("PATH")).env("GIT_DIR", &repository);
        git.env("GIT_WORK_TREE", source("..")).current_dir(source(".."));
        git.args(["-c", "user.name=test", "-c", "user.email="]).args(arguments).finish().succeeds();
    };
    git(&["init"]);
    git(&["add", "--all"]);
    git(&["commit", "--message=Snapshot"]);

    // The registry and its settings are the machine's, so that nothing is fetched twice.
    let ours = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let ours = ours.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cargo"));
    fs::create_dir(&home).unwrap();
    for name in ["registry", "config.toml"] {
        std::os::unix::fs::symlink(ours.join(name), home.join(name)).unwrap();
    }
    let mut cargo = command(env!("CARGO"));
    cargo.current_dir(&work).env("CARGO_HOME", home).env("CARGO_TARGET_DIR", work.path());
    cargo.args(["install", "--locked", "--git", &format!("file://{}", repository.display())]);
    cargo.args(["lighter-cli", "--root"]).arg(root);
    let outcome = cargo.finish_within(Duration::from_secs(1800)).succeeds();
    // Cargo reads every manifest in the repository, the nested workspaces' too.
    outcome.lacks("^error").lacks("duplicate package");
}

impl Installed<'_> {
    fn lighter(&self, user: &User, arguments: &[&str]) -> Command {
        let mut lighter = user.command(self.0.join("bin/lighter"));
        lighter.args(arguments);
        lighter
    }

    fn count(&self, user: &User) -> Command {
        let mut count = self.lighter(user, &["run"]);
        count.arg(self.0.join("count_devices"));
        count
    }

    /// The file that a program is run on.
    #[track_caller]
    fn library(&self, user: &User) -> PathBuf {
        self.count(user).finish().succeeds().is_quiet().prints("^7 devices$");
        let preload = self.lighter(user, &["run", "printenv", "LD_PRELOAD"]).finish().succeeds();
        fs::canonicalize(preload.stdout.trim_end()).unwrap()
    }

    fn runs_and_links_the_example(&self) {
        let (user, example) = (User::new(), self.0.join("heat.c"));
        solves_on_lighter(self.lighter(&user, &["run"]).arg(user.build(&example, "")));
        assert!(self.library(&user).starts_with(user.path("home/.cache/lighter")));
        for arguments in [&["link-flags"][..], &["link-flags", "--static"]] {
            let flags = self.lighter(&user, arguments).finish().succeeds().is_quiet().stdout;
            solves_on_lighter(&mut user.command(user.build(&example, &flags)));
        }
    }

    fn serves_64_ranks_at_once(&self) {
        for home_mode in [0o755, 0o555] {
            let user = User::new();
            chmod(&user.path("home"), home_mode);
            let start = std::sync::Barrier::new(64);
            std::thread::scope(|ranks| {
                for _ in 0..64 {
                    ranks.spawn(|| {
                        start.wait();
                        self.count(&user).finish().succeeds().is_quiet().prints("^7 devices$");
                    });
                }
            });
            let beside = fs::read_dir(self.library(&user).with_file_name("")).unwrap();
            assert_eq!(beside.count(), 2, "one library and its links, and no drafts");
        }
    }

    fn needs_no_home(&self) {
        let (read_only, homeless) = (User::new(), User::new());
        chmod(&read_only.path("home"), 0o555);
        fs::remove_dir(homeless.path("home")).unwrap();
        for user in [read_only, homeless] {
            assert!(self.library(&user).starts_with(user.path("tmp")));
            self.lighter(&user, &["lib-dir"]).finish().succeeds().prints("warning: .* temporary");
            self.lighter(&user, &["link-flags"]).finish().exits(1).prints("XDG_CACHE_HOME");
            let flags = self.lighter(&user, &["link-flags", "--static"]).finish().succeeds().stdout;
            solves_on_lighter(&mut user.command(user.build(&self.0.join("heat.c"), &flags)));
        }
    }

    fn replaces_a_truncated_library(&self) {
        let user = User::new();
        let library = self.library(&user);
        let (whole, inode) = (fs::read(&library).unwrap(), library.metadata().unwrap().ino());
        assert_eq!(self.library(&user).metadata().unwrap().ino(), inode);
        for length in [0, whole.len() as u64 - 1] {
            File::options().write(true).open(&library).unwrap().set_len(length).unwrap();
            assert!(fs::read(self.library(&user)).unwrap() == whole);
        }
        // Where it cannot be replaced, it is passed over.
        File::create(&library).unwrap();
        chmod(library.parent().unwrap(), 0o555);
        assert!(self.library(&user).starts_with(user.path("tmp")));
        chmod(library.parent().unwrap(), 0o755);
    }

    /// So no build finds the files of another.
    fn names_its_folder_after_the_bytes(&self) {
        let user = User::new();
        self.lighter(&user, &["link-flags", "--static"]).finish().succeeds();
        let (library, mut hasher) = (self.library(&user), DefaultHasher::new());
        for file in [&library, &library.with_extension("a")] {
            fs::read(file).unwrap().hash(&mut hasher);
        }
        let name = format!("{}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
        assert!(library.parent().unwrap().ends_with(name), "{library:?}");
    }

    fn uses_no_place_that_others_can_write(&self) {
        let user = User::new();
        let library = self.library(&user);
        let links = library.with_file_name("lighter-shared");
        for open in library.ancestors().take(5).chain([links.as_path()]) {
            let mode = open.metadata().unwrap().mode();
            chmod(open, 0o777);
            assert!(self.library(&user).starts_with(user.path("tmp")), "{open:?}");
            chmod(open, mode);
        }
        chmod(&user.path("home"), 0o777);
        chmod(&user.path("tmp"), 0o1777);
        assert!(self.library(&user).starts_with(user.path("tmp")));
        // Only root can give a folder away.
        if rustix::process::getuid().is_root() {
            let taken = user.path(&format!("tmp/lighter-{}", ids().0));
            chown(taken, Some(ids().0 - 1), None).unwrap();
            self.count(&user).finish().exits(125).prints("belongs to user").lacks("devices$");
        }
        chmod(&user.path("tmp"), 0o777);
        self.count(&user).finish().exits(125).prints("other users can write").lacks("devices$");
    }
}
