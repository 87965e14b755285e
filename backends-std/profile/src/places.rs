//! From return addresses to source lines, for routines and for programs built without `-g`.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lighter_core::text::source::Text;
use lighter_host::tool::Caller;
use rustc_hash::FxHashMap;

use crate::report::Place;

/// What `dladdr1` is asked for.
const LINK_MAP: i32 = 2;
/// Addresses on one command line.
const AT_ONCE: usize = 4096;

/// The head of the loader's `link_map`.
#[repr(C)]
struct Object {
    bias: usize,
    path: *const c_char,
}

/// The place of each call. Without a line it is the function, the file and the offset.
pub fn of(callers: impl Iterator<Item = Caller>) -> FxHashMap<Caller, Place> {
    let mut places = FxHashMap::default();
    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for caller in callers {
        let unknown = Place { file: format!("{:#x}", caller.0), line: 0 };
        if places.insert(caller, unknown).is_none()
            && let Some((path, offset)) = locate(caller)
        {
            by_object.entry(path).or_default().push((caller, offset));
        }
    }
    for (path, calls) in &by_object {
        let object = Text(path.file_name().unwrap_or_default().as_bytes());
        for calls in calls.chunks(AT_ONCE) {
            let answers = addr2line(path, calls.iter().map(|call| call.1));
            let mut answers =
                answers.split(|&byte| byte == b'\n').map(|line| Text(line).to_string());
            for &(caller, offset) in calls {
                let function = answers.next().filter(|name| !["", "??"].contains(&name.as_str()));
                let bare = || {
                    let function = function.map(|name| name + " in ").unwrap_or_default();
                    Place { file: format!("{function}{object}+{offset:#x}"), line: 0 }
                };
                places.insert(caller, answers.next().and_then(|at| line(&at)).unwrap_or_else(bare));
            }
        }
    }
    places
}

/// The file that holds a call, and the address in it of the call's last byte.
fn locate(Caller(addr): Caller) -> Option<(PathBuf, usize)> {
    let mut object = std::ptr::null_mut();
    // SAFETY: both results have a place, and the loader's record has a C string.
    unsafe {
        libc::dladdr1(addr as _, &mut std::mem::zeroed(), &raw mut object, LINK_MAP);
        let Object { bias, path } = *object.cast::<Object>().as_ref()?;
        let path = match CStr::from_ptr(path).to_bytes() {
            b"" => std::env::current_exe().ok()?,
            path => OsStr::from_bytes(path).into(),
        };
        Some((path, addr - bias - 1))
    }
}

/// Two lines for each offset, or nothing if there is no such program.
fn addr2line(path: &Path, offsets: impl Iterator<Item = usize>) -> Vec<u8> {
    let mut command = Command::new("addr2line");
    command.args(["--functions", "--demangle", "--exe"]).arg(path).env_remove("LD_PRELOAD");
    command.args(offsets.map(|offset| format!("{offset:#x}"))).stdin(Stdio::null());
    command.output().map(|output| output.stdout).unwrap_or_default()
}

/// Reads `file:line`, or `file:line (discriminator 1)`.
fn line(text: &str) -> Option<Place> {
    let (file, rest) = text.rsplit_once(':')?;
    let line = rest.split(' ').next()?.parse().ok().filter(|&line| line > 0)?;
    Some(Place { file: file.into(), line })
}
