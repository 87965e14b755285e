//! The tarball and the `.deb` of `make package`.

use std::fs;
use std::path::Path;

use lighter_tests::{Finish, built, command, source};

use crate::{User, open_scratch, solves_on_lighter};

#[test]
fn both_packages_run_the_example_and_serve_cmake() {
    let folder = open_scratch();
    let at = |name: &str| folder.path().canonicalize().unwrap().join(name);
    let mut pack = command(source("../packaging/package"));
    let packed = pack.arg(built("")).arg(at("packages")).finish().succeeds().stdout;
    let [tarball, deb] = packed.lines().collect::<Vec<_>>()[..] else { panic!("{packed}") };
    for (lister, option, package) in [("tar", "-tvf", tarball), ("dpkg-deb", "--contents", deb)] {
        let listing = command(lister).args([option, package]).finish().succeeds();
        assert!(listing.stdout.lines().all(|line| line.contains(" root/root ")), "{listing}");
        listing.lacks("^[-d](....w|.......w)").prints("/lighter.h$").prints("/LICENSE$");
    }

    let mut tar = command("tar");
    tar.args(["--strip-components=1", "-xpf", tarball, "--one-top-level=unpacked"]);
    tar.current_dir(at("")).finish().succeeds();
    serves(&at("unpacked"));

    // apt checks the dependencies against this machine; dpkg installs in a root of its own.
    let mut apt = command("apt-get");
    apt.args(["install", "--simulate", "--reinstall", "--allow-downgrades", deb]);
    apt.finish().succeeds();
    command("dpkg-deb").args(["--field", deb]).finish().prints(r"^Depends: libc6 \(>= 2.*libgcc");
    fs::create_dir_all(at("root/var/lib/dpkg")).unwrap();
    let dpkg = |arguments: &[&str]| {
        let mut dpkg = command("dpkg");
        dpkg.arg("--root").arg(at("root")).arg("--log").arg(at("dpkg.log"));
        dpkg.args(["--force-depends,not-root,bad-path", "--path-include=*"]);
        dpkg.args(arguments).finish().succeeds()
    };
    dpkg(&["--install", deb]);
    serves(&at("root/usr"));
    dpkg(&["--purge", "lighter"]);
    assert!(!at("root/usr").exists(), "something was left behind");
}

fn serves(prefix: &Path) {
    let user = User::new();
    let examples = prefix.join("share/doc/lighter/examples");
    let heat = examples.join("heat.c");
    let mut lighter = user.command(prefix.join("bin/lighter"));
    solves_on_lighter(lighter.arg("run").arg(user.build(&heat, "")));
    user.command(prefix.join("bin/lighter")).args(["link-flags", "--static"]).finish().succeeds();
    assert!(!user.path("home/.cache").exists(), "the package has every file that is needed");

    for name in ["lighter", "lighter-static"] {
        let mut query = user.command("pkg-config");
        query
            .args(["--cflags", "--libs", name])
            .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
        let flags = query.finish().succeeds().stdout;
        solves_on_lighter(&mut user.command(user.build(&heat, &flags)));
    }

    fs::write(user.path("work/CMakeLists.txt"), include_str!("CMakeLists.txt")).unwrap();
    crate::chmod(&user.path("work/CMakeLists.txt"), 0o644);
    let mut cmake = user.command("cmake");
    cmake.args(["-B", "build", "-DCMAKE_C_COMPILER=clang-22"]).env("CMAKE_PREFIX_PATH", prefix);
    cmake.env("EXAMPLES", examples).finish().succeeds();
    user.command("cmake").args(["--build", "build"]).finish().succeeds();
    for program in ["lighter", "static"] {
        solves_on_lighter(&mut user.command(user.path("work/build").join(program)));
    }
    let vendor = user.command(user.path("work/build/vendor/app")).finish();
    vendor.succeeds().prints("^7 devices; 9 squared is 81$");
}
