//! Which compiler built a piece of the program, for the few calls whose arguments do not show it.
//!
//! Each compiler signs the `.comment` section of what it emits. Device images are asked first, as
//! they hold little but offloaded code and no `strip` reaches them. NVIDIA's and Intel's have no
//! such section, so then the file on disk is asked.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use lighter_runtime::{dynamic_loader, library};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, ReadCache, ReadRef};

/// The oldest and the newest major version of clang that built a library, if it says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clang(pub Option<(u32, u32)>);

impl Clang {
    /// Whether it is older than `major`; `None` if that is not known, or holds for a part only.
    pub fn is_before(self, major: u32) -> Option<bool> {
        let (oldest, newest) = self.0?;
        ((oldest < major) == (newest < major)).then_some(oldest < major)
    }

    fn of(versions: impl IntoIterator<Item = u32>) -> Self {
        let pairs = versions.into_iter().map(|version| (version, version));
        Self(pairs.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))))
    }
}

/// A library that makes calls.
#[derive(Clone, Default)]
pub struct Origin {
    pub clang: Clang,
    /// False if clang has signed it and flang has not.
    pub may_be_fortran: bool,
    /// Where it is mapped, with its constants.
    pub addresses: Range<usize>,
}

thread_local! {
    /// The libraries that this thread has asked about, in one generation of libraries.
    static KNOWN: RefCell<(usize, Vec<Origin>)> = const { RefCell::new((0, Vec::new())) };
}

impl Origin {
    /// The library that holds `addr`, and that the caller is running.
    pub fn at(addr: usize) -> Self {
        let cached = KNOWN.try_with(|known| {
            let (generation, origins) = &mut *known.borrow_mut();
            if std::mem::replace(generation, library::generation()) != *generation {
                origins.clear();
            }
            origins.iter().find(|origin| origin.addresses.contains(&addr)).cloned().or_else(|| {
                origins.push(Self::read(addr)?);
                origins.last().cloned()
            })
        });
        cached.unwrap_or_else(|_| Self::read(addr)).unwrap_or_default()
    }

    #[cold]
    fn read(addr: usize) -> Option<Self> {
        let _whole = lighter_runtime::uninterrupted();
        let (path, addresses) = dynamic_loader::object_at(addr)?;
        let mut text: String = library::images_at(addr).into_iter().filter_map(comment).collect();
        if !text.contains("lang version ") {
            let path = if path.is_empty() { c"/proc/self/exe" } else { &path };
            let file = File::open(OsStr::from_bytes(path.to_bytes())).ok();
            text = file.and_then(|file| comment(&ReadCache::new(file))).unwrap_or_default();
        }
        let clang = Clang::of(majors(&text));
        let may_be_fortran = clang.0.is_none() || text.contains("flang version ");
        Some(Self { clang, may_be_fortran, addresses })
    }
}

/// The signatures in an ELF file.
fn comment<'a>(file: impl ReadRef<'a>) -> Option<String> {
    let header = object::elf::FileHeader64::<LittleEndian>::parse(file).ok()?;
    let sections = header.sections(LittleEndian, file).ok()?;
    let (_, comment) = sections.section_by_name(LittleEndian, b".comment")?;
    Some(String::from_utf8_lossy(comment.data(LittleEndian, file).ok()?).into())
}

/// The major version of each clang that has signed.
fn majors(comment: &str) -> impl Iterator<Item = u32> {
    comment.split("clang version ").skip(1).filter_map(|rest| rest.split('.').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mixture_answers_only_what_holds_for_all_of_it() {
        let comment = "GCC: (Debian 12.2.0) 12.2.0\0Debian clang version 22.1.8 (1~deb12u1)\0\
                       AMD clang version 20.0.0git\0Linker: LLD 23.1.0\0clang version x\0";
        let clang = Clang::of(majors(comment));
        let answers = [20, 21, 22, 23].map(|major| clang.is_before(major));
        assert_eq!(answers, [Some(false), None, None, Some(true)]);
        assert_eq!(Clang::of(majors("GCC: 12")).is_before(23), None);
    }
}
