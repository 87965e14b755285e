//! Containers, damaged and foreign files, extraction and size.

use std::fs;
use std::os::unix::fs::symlink;

use lighter_tests::{Outcome, scratch};

use super::*;

/// A container of entries that each have an image and a triple.
fn container(version: u32, entries: &[(&[u8], &str)]) -> Vec<u8> {
    let words =
        |words: &[usize]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let (start, mut table, mut rest) = (32 + 40 * entries.len(), Vec::new(), Vec::new());
    for (image, triple) in entries {
        let strings = start + rest.len();
        let image_at = strings + 24 + 7 + triple.len() + 1;
        table.extend(words(&[1, strings, 1, image_at, image.len()]));
        rest.extend(words(&[strings + 24, strings + 31, triple.len()]));
        rest.extend([b"triple\0", triple.as_bytes(), b"\0", image].concat());
    }
    let header = words(&[start + rest.len(), 32, if version == 1 { 40 } else { entries.len() }]);
    [b"\x10\xff\x10\xad", &version.to_le_bytes()[..], &header, &table, &rest].concat()
}

fn zebin() -> Vec<u8> {
    fs::read(sample("subr.12504.tgllp.zebin")).unwrap()
}

/// Inspects these bytes as a file.
fn inspect_bytes(bytes: &[u8], options: &[&str]) -> Outcome {
    let folder = scratch();
    fs::write(folder.path().join("input"), bytes).unwrap();
    inspect("input").args(options).current_dir(&folder).finish()
}

fn changed(bytes: &[u8], at: usize, value: u64) -> Vec<u8> {
    [&bytes[..at], &value.to_le_bytes(), &bytes[at + 8..]].concat()
}

#[test]
fn containers_of_both_versions_follow_one_another() {
    let (folder, zebin) = (scratch(), zebin());
    let (wrapper, _) = &extracted(&For::SpirV.program(), &folder)[0];
    let module = fs::read(text(&wrapper["extracted"][1])).unwrap();
    let nested = container(2, &[(&module, "spirv64-intel")]);
    let second = container(2, &[(&zebin, "two"), (&nested, "three")]);
    let file = [container(1, &[(&zebin, "one")]), vec![0; 5], second].concat();
    let outcome =
        inspect_bytes(&file, &[]).succeeds().prints("^input: offload container, 3 images$");
    let outcome = outcome.prints("^image 0: zebin, one, ").prints("^image 1: zebin, two, ");
    outcome.prints("^image 2: SPIR-V, three, ").prints("^  kernel main at line 27$");
}

#[test]
fn inconsistent_containers_name_the_field_and_the_offset() {
    let good = container(2, &[(&zebin(), "triple")]);
    for (at, value, error) in [
        (4, 3, "container version at offset 0x4 is 3, not 1 or 2"),
        (8, 1 << 40, "container size at offset 0x8 is 1099511627776, not between 32 and"),
        (24, 1 << 60, r"entry count at offset 0x18 is 1152921504606846976; at most \d+ fit"),
        (48, 1 << 60, "string count at offset 0x30 is 1152921504606846976"),
        (64, 1 << 60, "image at offset 0x6e needs 1152921504606846976 bytes; 9486 are left"),
        (72, u64::MAX, "key at offset 0xffffffffffffffff does not end"),
    ] {
        inspect_bytes(&changed(&good, at, value), &[]).exits(1).prints(error);
    }
}

#[test]
fn damage_does_not_hide_what_can_be_read() {
    let zebin = zebin();
    let file = container(2, &[(&zebin[..900], "cut"), (&zebin, "whole")]);
    let outcome =
        inspect_bytes(&file, &[]).exits(1).prints("^  kernel count_steps at .*subr.cl:11$");
    outcome.prints("input: image 0: .*the section header table at offset 0x214e needs 960 bytes");
    let file = [container(1, &[(&zebin, "whole")]), b"junk".into()].concat();
    let outcome = inspect_bytes(&file, &[]).exits(1).prints("kernel count_steps");
    outcome.prints("in the container at 0x257b: container magic");
}

#[test]
fn no_truncated_or_changed_image_crashes() {
    let folder = scratch();
    let jit = For::Nvidia.build().flags(["-fopenmp-target-jit"]).compile();
    let programs = [For::Host, For::Nvidia, For::Amd, For::SpirV].map(For::program);
    let mut images = vec![zebin()];
    for (number, program) in programs.iter().chain([&jit]).enumerate() {
        let (image, _) = &extracted(program, folder.path().join(number.to_string()))[0];
        images.push(fs::read(text(list(&image["extracted"]).last().unwrap())).unwrap());
    }
    let mut seed = 1_u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % limit
    };
    for image in &images {
        inspect_bytes(&image[..image.len() / 2 + 1], &[]).exits(1).prints(" at offset 0x");
        let mut damaged = |_| {
            let value = [u64::MAX, 0, 1 << 31, below(1 << 16) as u64][below(4)];
            changed(image, below(image.len() - 8), value)
        };
        let variants: Vec<_> = (0..200).map(&mut damaged).collect();
        let file = container(2, &variants.iter().map(|each| (&each[..], "t")).collect::<Vec<_>>());
        let listed = inspect_bytes(&file, &[]).prints("^image 199: ");
        for outcome in [listed, inspect_bytes(&file, &["--at=main+8", "--at=count_steps+8"])] {
            assert!(matches!(outcome.status.code(), Some(0 | 1)), "{outcome}");
        }
    }
}

#[test]
fn other_files_say_what_they_seem_to_be() {
    let patch_tokens = fs::read(sample("stack.12504.tgllp.patchtoken.bin")).unwrap();
    for (bytes, what) in [
        (&b""[..], "the file is empty$"),
        (b"int main() {}\n", "seems to be text$"),
        (b"#!/bin/sh\n", "seems to be a script$"),
        (b"\x1f\x8b\x08\0\0\0\0\0", r"seems to be a \.gz file"),
        (b"\x7fELF\x01\x01\x01", "seems to be a 32-bit ELF file$"),
        (b"\x50\xed\x55\xba\x01\0", "seems to be a CUDA fat binary"),
        (b"\x01\x02\x03", r"unknown format, starting \[01, 02, 03\]$"),
        (&patch_tokens, "seems to be an Intel patch-token binary"),
    ] {
        inspect_bytes(bytes, &[]).exits(1).prints(what);
    }
    inspect(scratch().path()).finish().exits(1).prints("a directory, not a file$");
    inspect("/dev/null").finish().exits(1).prints("not a regular file$");
    inspect("missing").finish().exits(1).prints("^lighter: missing: No such file");
    inspect("/bin/true").finish().succeeds().prints("^/bin/true: executable, no device images");
}

#[test]
fn names_from_a_file_stay_text() {
    let file = container(2, &[(&zebin(), "a\x1b[2J\n\"b")]);
    inspect_bytes(&file, &[]).succeeds().prints(r#"zebin, a\\u\{1b\}\[2J\\n"b, "#);
    let report: Value = serde_json::from_str(&inspect_bytes(&file, &["--json"]).stdout).unwrap();
    assert_eq!(report["images"][0]["triple"], "a\x1b[2J\n\"b");
}

#[test]
fn extraction_stays_in_its_folder_and_replaces_nothing() {
    let folder = scratch();
    let [input, out, precious] =
        ["input", "new/out", "precious"].map(|name| folder.path().join(name));
    fs::write(&input, container(2, &[(&zebin(), "/../../precious")])).unwrap();
    let (_, file) = &extracted(&input, &out)[0];
    assert_eq!(*file, out.join("input.0._.._.._precious.tgllp.zebin"));
    assert_eq!(extracted(&input, &out)[0].1, *file);
    assert_eq!(fs::read(file).unwrap(), zebin());

    let refused =
        || inspect(&input).arg("--extract").arg(&out).finish().exits(1).prints("is left as");
    fs::write(file, "mine").unwrap();
    refused();
    assert_eq!(fs::read(file).unwrap(), b"mine");
    fs::remove_file(file).unwrap();
    symlink(&precious, file).unwrap();
    refused();
    assert!(!precious.exists());
}

/// The output of `lighter inspect`, which must stay under 100 MB of memory.
fn within_100_mb(file: &Path, options: &[&str]) -> String {
    let mut timed = command("time");
    let outcome = timed
        .arg("-f%M")
        .arg(lighter().get_program())
        .arg("inspect")
        .args(options)
        .arg(file)
        .finish();
    let outcome = outcome.succeeds();
    let kibibytes: u64 = outcome.stderr.trim().parse().unwrap();
    assert!(kibibytes * 1024 < 100_000_000, "{kibibytes} KiB");
    assert!(fs::metadata(file).unwrap().len() > 500_000_000);
    outcome.stdout
}

#[test]
fn large_files_take_little_memory() {
    let folder = scratch();
    let file = folder.path().join("large");
    stdout(command("as").arg(source("fixtures/inspect/large.s")).arg("-o").arg(&file));
    let listing = within_100_mb(&file, &[]);
    assert_eq!(listing.matches("\n  kernel f").count(), 10_000);
    assert!(listing.contains("\n  kernel f9876 at large.c:9876\n"));
    let answer = within_100_mb(&file, &["--at=f77+490"]);
    assert_eq!(answer, "f77+0x1ea: large.c:87 in f77 (image 0, x86_64)\n");

    let member = container(1, &[(&[zebin(), vec![0; 41_002]].concat(), "triple")]);
    let header = format!("{:<48}{:<10}`\n", "member.o/", member.len());
    let mut archive = fs::File::create(&file).unwrap();
    let parts = std::iter::repeat_n([header.as_bytes(), &member], 10_000).flatten();
    for part in [&b"!<arch>\n"[..]].into_iter().chain(parts) {
        std::io::Write::write_all(&mut archive, part).unwrap();
    }
    assert_eq!(within_100_mb(&file, &[]).matches("\n  kernel count_steps").count(), 10_000);
}
