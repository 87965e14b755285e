//! The `requires` clauses that all of a program's device code must agree on.

use std::fmt::{self, Display, Formatter};
use std::sync::Mutex;

use lighter_os::log;

use crate::library::Contents;
use crate::lock;

/// What one source file requires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Requirements {
    pub reverse_offload: bool,
    pub unified_address: bool,
    pub unified_shared_memory: bool,
}

impl Display for Requirements {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let clauses = [
            (self.reverse_offload, "reverse_offload"),
            (self.unified_address, "unified_address"),
            (self.unified_shared_memory, "unified_shared_memory"),
        ];
        let named: Vec<_> = clauses.iter().filter(|(on, _)| *on).map(|(_, name)| *name).collect();
        if named.is_empty() { f.write_str("nothing") } else { f.write_str(&named.join(" and ")) }
    }
}

/// The first library with a `requires` directive and the first without, by name.
struct Seen {
    stated: Option<(Requirements, String)>,
    silent: Option<String>,
    warned: bool,
}

static SEEN: Mutex<Seen> = Mutex::new(Seen { stated: None, silent: None, warned: false });

/// Ends the program if a library contradicts another. One that only lacks the directive gets a
/// warning: it usually works, and LLVM's runtime accepts it.
pub(crate) fn check(library: &str, contents: &Contents) {
    let mut seen = lock(&SEEN);
    for &required in &contents.requirements {
        let (first, by) = seen.stated.get_or_insert_with(|| (required, library.into()));
        if *first != required {
            crate::fatal(format_args!(
                "'#pragma omp requires' is not used consistently: code in {by} requires {first}, \
                 but code in {library} requires {required}. Give every source file with device \
                 code the same directive"
            ));
        }
    }
    if contents.requirements.is_empty() && !contents.kernels.is_empty() {
        seen.silent.get_or_insert_with(|| library.into());
    }
    if let Seen { stated: Some((required, by)), silent: Some(other), warned: false } = &*seen
        && required.unified_shared_memory
    {
        log::warning(format_args!(
            "{by} requires unified_shared_memory, but {other} does not. The map clauses of both \
             will use the host's data in place. Give both the same '#pragma omp requires'."
        ));
        seen.warned = true;
    }
}
