//! Blobs that IGC wrote, against what Intel's own tools print for them.

use std::fs;
use std::path::{Path, PathBuf};

use lighter_visa::*;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/inspect/visa")
}

fn bytes(stem: &str) -> Vec<u8> {
    fs::read(folder().join(format!("{stem}.dbg"))).unwrap()
}

/// The stem and the text of each sample whose name ends in `suffix`.
fn samples(suffix: &str) -> Vec<(String, String)> {
    let sample = |entry: fs::DirEntry| {
        let stem = entry.file_name().to_str()?.strip_suffix(suffix)?.to_owned();
        Some((stem, fs::read_to_string(entry.path()).unwrap()))
    };
    fs::read_dir(folder()).unwrap().map(Result::unwrap).filter_map(sample).collect()
}

/// Writes a blob in the words of `GenX_IR -decodedbg`, without its blank lines.
struct Decoded {
    lines: Vec<String>,
    register_size: u16,
}

impl Decoded {
    fn say(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn blob(&mut self, blob: &Blob) {
        self.say("=== Start of Debug Dump ===");
        self.say("Magic: 0xdeadd010");
        self.say(format!("Number of compiled objects: {}", blob.objects.len()));
        for (number, object) in blob.objects.iter().enumerate() {
            self.say(format!("Current compiled object index: {number}"));
            self.object(object);
            self.frame(&object.frame);
        }
        self.say("=== End of Debug Dump ===");
    }

    fn object(&mut self, object: &Object) {
        self.say(format!("Kernel name: {}", object.name));
        self.say(match object.base {
            0 => "(kernel)".into(),
            base => format!("(function binary @ gen offset {base} bytes)"),
        });
        for (what, rows) in [("byte offset", &object.offset_map), ("index", &object.index_map)] {
            self.say(format!("CISA {what} -> Gen byte offset mapping"));
            rows.iter().for_each(|row| self.say(format!("{}\t{}", row.visa, row.offset)));
        }
        self.say("Virtual Register -> Physical Register mapping");
        object.variables.iter().for_each(|variable| self.ranges(&variable.name, &variable.ranges));
        self.say(format!("Number of subroutines: {}", object.subroutines.len()));
        for Subroutine { name, first, last, return_address } in &object.subroutines {
            self.say(format!("Subroutine name: {name}"));
            self.say(format!("Start VISA: {first}, end VISA: {last}"));
            self.say("Retval: ");
            self.ranges("", return_address);
        }
    }

    fn frame(&mut self, frame: &Frame) {
        self.say(format!("Frame size: {} bytes", frame.size));
        for (ranges, present, absent) in [
            (&frame.frame_pointer, "BE_FP: ", "BE_FP not found"),
            (&frame.caller_frame_pointer, "Caller BE_FP saved at:", "Caller BE_FP not saved"),
            (&frame.return_address, "Return addr saved at:", "Return addr not stored"),
        ] {
            self.say(if ranges.is_some() { present } else { absent });
            ranges.iter().for_each(|ranges| self.ranges("", ranges));
        }
        for (who, points) in [("Callee", &frame.callee_saves), ("Caller", &frame.caller_saves)] {
            self.say(format!("{who} save:"));
            points.iter().for_each(|point| self.saves(point));
        }
    }

    fn saves(&mut self, point: &SavePoint) {
        self.say(format!("Gen ISA offset: {}", point.offset));
        for Save { source, size, place } in &point.saves {
            let Place::Frame(offset) = place else { panic!("{place:?} is in no sample") };
            let (number, sub) = (source / self.register_size, source % self.register_size);
            self.say(format!("\tr{number}.{sub}:ub ({size} bytes) -> BE_FP + {offset} bytes"));
        }
    }

    fn ranges(&mut self, name: &str, ranges: &[LiveRange]) {
        self.say(format!("{name}\tLive intervals: "));
        for LiveRange { start, end, place, .. } in ranges {
            let place = match place {
                Place::Register { file, number, sub } => match file {
                    RegisterFile::General => format!("r{number}.{sub}:ub"),
                    RegisterFile::Flag => format!("f{number}.{sub}"),
                    RegisterFile::Address => format!("a{number}.{sub}"),
                },
                Place::Absolute(at) => format!("Spilled (offset = {at} bytes) (absolute offset)"),
                Place::Frame(at) => format!("Spilled (offset = {at} bytes) (off be_fp)"),
            };
            self.say(format!("({start}, {end}) @ \t{place}"));
        }
    }
}

#[test]
fn every_field_agrees_with_intels_decoder() {
    let samples = samples(".decoded.txt");
    assert_eq!(samples.len(), 14);
    for (stem, text) in samples {
        let blob = Blob::decode(&bytes(&stem)).unwrap();
        assert_eq!(blob.layout, Layout::A);
        let register_size = if stem.ends_with("pvc") { 64 } else { 32 };
        let mut decoded = Decoded { lines: Vec::new(), register_size };
        decoded.blob(&blob);
        let expected: Vec<_> = text.lines().filter(|line| !line.is_empty()).collect();
        assert_eq!(decoded.lines, expected, "{stem}");
    }
}

#[test]
fn every_offset_resolves_as_a_scan_of_the_rows_does() {
    for (stem, _) in samples(".decoded.txt") {
        let blob = Blob::decode(&bytes(&stem)).unwrap();
        let (index, kernel) = (Index::new(&blob), &blob.objects[0].name);
        let mut end = 0;
        for object in &blob.objects {
            let rows: Vec<_> = object.gen_to_visa().collect();
            end = rows.last().unwrap().offset;
            for offset in object.base..end {
                let visa = rows.iter().rfind(|row| row.offset <= offset).map(|row| row.visa);
                let holds = |s: &&Subroutine| visa.is_some_and(|v| (s.first..=s.last).contains(&v));
                let subroutine = object.subroutines.iter().find(holds);
                let expected = Position { offset, object, subroutine, index: visa };
                assert_eq!(index.at(kernel, offset.into()), Ok(expected), "{stem}");
            }
        }
        assert!(index.at(kernel, end.into()).is_err(), "{stem}: the end marker is no code");
        assert!(index.at(kernel, 1 << 32).is_err());
    }
}

#[test]
fn objects_are_found_by_name_or_by_subroutine() {
    let blob = Blob::decode(&bytes("subr.12504.tgllp")).unwrap();
    let index = Index::new(&blob);
    assert_eq!(index.object("collatz").unwrap().name, "count_steps");
    assert_eq!(index.at("collatz", 0).unwrap().offset, 0xd0);
    let error = index.object("count").unwrap_err().to_string();
    assert!(error.ends_with("named count (names: collatz, count_steps)"), "{error}");

    let blob = Blob::decode(&bytes("stack-fib_each.17537.pvc")).unwrap();
    let index = Index::new(&blob);
    assert_eq!(index.object("fib").unwrap().base, 888);
    assert_eq!(index.at("fib", 200), index.at("fib_each", 1088));
}

#[test]
fn every_truncation_names_a_field_and_an_offset() {
    let bytes = bytes("stack-fib_each.17537.pvc");
    for size in 0..bytes.len() {
        let error = Blob::decode(&bytes[..size]).unwrap_err().to_string();
        assert!(error.contains(" at offset 0x"), "{size}: {error}");
    }
}

#[test]
fn a_changed_byte_is_refused_or_leaves_usable_tables() {
    let original = bytes("vc_stack.12504.tgllp");
    let mut refused = 0;
    for at in 0..original.len() {
        let mut bytes = original.clone();
        bytes[at] ^= 0xff;
        match Blob::decode(&bytes) {
            Ok(blob) => {
                assert!(TableDump(&blob.objects).to_string().ends_with("}\n"));
                assert!(Index::new(&blob).object(&blob.objects[0].name).is_ok());
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
}
