//! Which of an image's imports the device answers itself.

use super::routines::{self, by_reference};
use super::{flang, fork, league, worksharing};

/// The address of the function in `$module` that has the name `$wanted`, if it is one of those listed.
macro_rules! among {
    ($wanted:ident in $module:ident: $($name:ident)*) => {
        match $wanted {
            $(stringify!($name) => Some($module::$name as *const () as usize),)*
            _ => None,
        }
    };
}

/// The address of the routine that stands in for the import `name`.
pub fn replacement(name: &str) -> Option<usize> {
    // The static library's entry points for flang end up in the image, and import these names.
    let name = name.strip_prefix("lighter").unwrap_or(name);
    match name.strip_suffix('_') {
        _ if name.starts_with("__kmpc_") => entry_point(name),
        Some(name) => for_fortran(name).or_else(|| for_both(name)),
        None => for_c(name).or_else(|| for_both(name)),
    }
}

bitflags::bitflags! {
    /// The kinds of function that an image imports.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Imports: u8 {
        /// Routines that have a [`replacement`].
        const REPLACED = 1;
        /// A way into libomp that the simulator does not see, and that depends on the team. It
        /// rules out quiet teams.
        const UNSEEN = 1 << 1;
        /// Routines that ask about the current task.
        const TASK_QUERIES = 1 << 2;
    }
}

impl Imports {
    /// What importing `name` means.
    pub fn of(name: &str) -> Self {
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if is_any(&["omp_in_explicit_task", "omp_in_final"]) {
            Self::REPLACED | Self::TASK_QUERIES
        } else if replacement(name).is_some() {
            Self::REPLACED
        } else if is_any(&["__kmpc_atomic_", "__kmpc_barrier", "__kmpc_flush", "omp_get_wti"]) {
            // These do the same in any team of one thread.
            Self::empty()
        } else if is_any(&["__kmpc_", "omp_", "ompx_", "kmp_"]) {
            Self::UNSEEN
        } else {
            Self::empty()
        }
    }
}

fn entry_point(name: &str) -> Option<usize> {
    let choices = [
        among!(name in routines: __kmpc_global_thread_num),
        among!(name in fork: __kmpc_fork_call __kmpc_fork_call_if __kmpc_fork_teams __kmpc_push_num_threads),
        among!(name in league: __kmpc_push_num_teams __kmpc_push_num_teams_51),
        among!(name in worksharing:
            __kmpc_for_static_init_4 __kmpc_for_static_init_4u
            __kmpc_for_static_init_8 __kmpc_for_static_init_8u __kmpc_for_static_fini
            __kmpc_reduce __kmpc_end_reduce __kmpc_reduce_nowait __kmpc_end_reduce_nowait
        ),
        crate::flang_entry_points!(among! { name in flang: }),
    ];
    choices.into_iter().flatten().next()
}

/// The routines that take no argument by value.
fn for_both(name: &str) -> Option<usize> {
    among!(name in routines:
        omp_get_active_level omp_get_default_allocator omp_get_device_num omp_get_dynamic
        omp_get_level omp_get_max_active_levels omp_get_max_teams omp_get_max_threads
        omp_get_nested omp_get_num_teams omp_get_num_threads omp_get_schedule omp_get_team_num
        omp_get_teams_thread_limit omp_get_thread_limit omp_get_thread_num omp_in_explicit_task
        omp_in_final omp_in_parallel omp_is_initial_device
    )
}

fn for_c(name: &str) -> Option<usize> {
    among!(name in routines:
        omp_aligned_alloc omp_aligned_calloc omp_alloc omp_calloc omp_get_ancestor_thread_num
        omp_get_team_size omp_set_default_allocator omp_set_default_device omp_set_dynamic
        omp_set_max_active_levels omp_set_nested omp_set_num_teams omp_set_num_threads
        omp_set_schedule omp_set_teams_thread_limit
    )
}

fn for_fortran(name: &str) -> Option<usize> {
    among!(name in by_reference:
        omp_get_ancestor_thread_num omp_get_team_size omp_set_default_device omp_set_dynamic
        omp_set_max_active_levels omp_set_nested omp_set_num_teams omp_set_num_threads
        omp_set_schedule omp_set_teams_thread_limit
    )
}
