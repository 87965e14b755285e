//! Which imports the device answers itself.

use std::arch::naked_asm;
use std::sync::atomic::AtomicUsize;

use super::libraries::{self, Route};
use super::routines::{self, by_reference};
use super::{cancel, flang, fork, league, reduction, worksharing};

/// A route to each of these functions of `$module`, under its name and then `$suffix`.
macro_rules! routes {
    ($module:ident $suffix:literal: $($name:ident)*) => {&[$({
        #[unsafe(naked)]
        unsafe extern "C" fn stub() {
            naked_asm!("lea r11, [rip + {}]", "jmp {}", sym ROUTE, sym libraries::dispatch)
        }
        static ROUTE: Route = Route {
            name: concat!(stringify!($name), $suffix),
            device: $module::$name as *const (),
            host: AtomicUsize::new(0),
            stub,
        };
        &ROUTE
    }),*]};
}

/// The routines that take no argument by value, and so serve C and Fortran alike.
macro_rules! for_both {
    ($suffix:literal) => {routes!(routines $suffix:
        omp_get_active_level omp_get_default_allocator omp_get_device_num omp_get_dynamic
        omp_get_level omp_get_max_active_levels omp_get_max_teams omp_get_max_threads
        omp_get_nested omp_get_num_teams omp_get_num_threads omp_get_schedule omp_get_team_num
        omp_get_teams_thread_limit omp_get_thread_limit omp_get_thread_num omp_in_explicit_task
        omp_in_final omp_in_parallel omp_is_initial_device
    )};
}

static ROUTES: [&[&Route]; 11] = [
    routes!(cancel "": __kmpc_cancel_barrier),
    routes!(routines "": __kmpc_barrier __kmpc_global_thread_num),
    routes!(fork "":
        __kmpc_fork_call __kmpc_fork_call_if __kmpc_fork_teams __kmpc_push_num_threads
        __kmpc_push_num_threads_strict GOMP_parallel
    ),
    routes!(league "": __kmpc_push_num_teams __kmpc_push_num_teams_51),
    routes!(worksharing "":
        __kmpc_for_static_init_4 __kmpc_for_static_init_4u
        __kmpc_for_static_init_8 __kmpc_for_static_init_8u __kmpc_for_static_fini
        __kmpc_dist_for_static_init_4 __kmpc_dist_for_static_init_4u
        __kmpc_dist_for_static_init_8 __kmpc_dist_for_static_init_8u
    ),
    routes!(reduction "":
        __kmpc_reduce __kmpc_end_reduce __kmpc_reduce_nowait __kmpc_end_reduce_nowait
    ),
    crate::flang_entry_points!(routes! { flang "": }),
    for_both!(""),
    for_both!("_"),
    routes!(routines "":
        omp_aligned_alloc omp_aligned_calloc omp_alloc omp_calloc omp_get_ancestor_thread_num
        omp_get_team_size omp_set_default_allocator omp_set_default_device omp_set_dynamic
        omp_set_max_active_levels omp_set_nested omp_set_num_teams omp_set_num_threads
        omp_set_schedule omp_set_teams_thread_limit
    ),
    routes!(by_reference "_":
        omp_get_ancestor_thread_num omp_get_team_size omp_set_default_device omp_set_dynamic
        omp_set_max_active_levels omp_set_nested omp_set_num_teams omp_set_num_threads
        omp_set_schedule omp_set_teams_thread_limit
    ),
];

/// The prefixes of libomp's functions.
const LIBOMP: [&str; 5] = ["__kmpc_", "omp_", "ompx_", "kmp_", "GOMP_"];
/// Those that do the same in any team.
const TEAMLESS: [&str; 3] = ["__kmpc_atomic_", "__kmpc_flush", "omp_get_wti"];
/// The prefixes of lighter's own functions, Fortran's, and the hooks that every library names.
const INERT: [&str; 6] =
    ["_FortranA", "__llvm_omp_", "llvm_omp_", "__tgt_", "_ITM_", "__gmon_start__"];
/// The C library's ways to run exit handlers. A hidden helper must not take them (`handoff`).
const EXITS: [&str; 7] = ["exit", "err", "errx", "verr", "verrx", "error", "error_at_line"];
/// The symbol versions of the C and C++ libraries, which use no OpenMP.
const SYSTEM_VERSIONS: [&str; 5] = ["GLIBC_", "GLIBCXX_", "CXXABI_", "GCC_", "LIBATOMIC_"];

fn has_prefix(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

pub fn routes() -> impl Iterator<Item = &'static Route> {
    ROUTES.iter().copied().flatten().copied()
}

pub fn route(name: &str) -> Option<&'static Route> {
    has_prefix(name, &LIBOMP).then(|| routes().find(|route| route.name == name))?
}

/// The address of the routine that stands in for an image's import `name`.
pub fn replacement(name: &str) -> Option<usize> {
    // The static library's entry points for flang end up in the image, and import these names.
    Some(route(name.strip_prefix("lighter").unwrap_or(name))?.device.addr())
}

bitflags::bitflags! {
    /// The kinds of function that an image imports.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Imports: u8 {
        /// Routines that have a [`replacement`], or that end the program.
        const REPLACED = 1;
        /// A way into libomp that the simulator does not see, and that depends on the team. It
        /// rules out quiet teams.
        const UNSEEN = 1 << 1;
        /// Routines that ask about the current task.
        const TASK_QUERIES = 1 << 2;
        /// Functions of a library that may use OpenMP, and so may do all of the above.
        const LIBRARY = 1 << 3;
    }
}

impl Imports {
    /// What importing `name` means. `version` is empty if the symbol has none.
    pub fn of(name: &str, version: &str) -> Self {
        if has_prefix(name, &["omp_in_explicit_task", "omp_in_final"]) {
            Self::REPLACED | Self::TASK_QUERIES
        } else if replacement(name).is_some() || EXITS.contains(&name) {
            Self::REPLACED
        } else if has_prefix(name, &TEAMLESS) || has_prefix(name, &INERT) {
            Self::empty()
        } else if has_prefix(name, &LIBOMP) {
            Self::UNSEEN
        } else if has_prefix(version, &SYSTEM_VERSIONS) && name != "dlsym" {
            Self::empty()
        } else {
            Self::all()
        }
    }
}
