//! An MPI library: the constants of its binary interface, and the questions that it is asked.

use std::ffi::{CStr, CString};
use std::sync::{Mutex, PoisonError};

use lighter_os::dynamic_loader;

use crate::ledger;

/// A datatype, a communicator or a request.
pub type Handle = usize;

/// What the standard leaves to each implementation, as its `mpi.h` has it.
pub struct Abi {
    pub handle_size: usize,
    pub status_size: usize,
    pub status_ignore: usize,
    pub in_place: usize,
    pub proc_null: i32,
    pub root: i32,
    pub cartesian: i32,
    pub graph: i32,
    pub order_c: i32,
    /// `MPI_COMBINER_NAMED`. The other combiners follow in one order.
    pub first_combiner: i32,
}

/// Also that of Intel MPI, MVAPICH and Cray's MPI.
const MPICH: Abi = Abi {
    handle_size: 4,
    status_size: 20,
    status_ignore: 1,
    in_place: usize::MAX,
    proc_null: -1,
    root: -3,
    cartesian: 2,
    graph: 1,
    order_c: 56,
    first_combiner: 1,
};
const MPICH_BYTE: Handle = 0x4c00010d;

const OPEN_MPI: Abi = Abi {
    handle_size: 8,
    status_size: 24,
    status_ignore: 0,
    in_place: 1,
    proc_null: -2,
    root: -4,
    cartesian: 1,
    graph: 2,
    order_c: 0,
    first_combiner: 0,
};

/// Calls a function whose arguments are all integers or pointers. It ignores those that it lacks.
///
/// # Safety
/// The arguments are right for the function.
pub unsafe fn invoke(function: usize, arguments: &[usize]) -> i32 {
    type Word = usize;
    #[rustfmt::skip]
    type Function = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> i32;
    let [a, b, c, d, e, f, g, h, i, j, k, l] =
        std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: the caller's promise. On x86-64 the caller removes the arguments from the stack.
    unsafe { std::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f, g, h, i, j, k, l) }
}

/// Declares the routines that are asked, by their profiling names so that no profiler counts them.
macro_rules! queries {
    ($($query:ident)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Query { $($query),* }
        const QUERIES: &[&str] = &[$(concat!("PMPI_", stringify!($query))),*];
    };
}

queries! {
    Comm_rank Comm_size Comm_remote_size Comm_test_inter Get_count
    Topo_test Cartdim_get Cart_shift Graph_neighbors_count Dist_graph_neighbors_count
    Type_size_x Type_get_extent Type_get_true_extent Type_free
    Type_get_envelope Type_get_envelope_c Type_get_contents Type_get_contents_c
}

pub struct Library {
    pub abi: Abi,
    /// `MPI_BYTE`
    pub byte: Handle,
    queries: Vec<Option<usize>>,
}

/// By the start of the object that was asked about.
static KNOWN: Mutex<Vec<(usize, Option<&'static Library>)>> = Mutex::new(Vec::new());

impl Library {
    /// The one that has this routine, or that the profiler which has it depends on.
    pub fn holding(routine: usize) -> Option<&'static Self> {
        let (path, extent) = dynamic_loader::object_at(routine)?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, library)) = known.iter().find(|(start, _)| *start == extent.start) {
            return library;
        }
        let library = Self::open(&path).map(|library| &*Box::leak(Box::new(library)));
        if library.is_none() {
            let why = "the library has neither MPICH's binary interface nor Open MPI's";
            ledger::with(|ledger| ledger.reports.not_watched("the buffer of each MPI call", why));
        }
        known.push((extent.start, library));
        library
    }

    fn open(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string, and nothing new is loaded. The handle is never closed.
        let own = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // An executable's copy of a variable stands for the library's.
        let find = |name: &str| {
            let name = CString::new(name).ok()?;
            // SAFETY: the name is a C string, and each scope is the default one or an open handle.
            let found = |scope| unsafe { libc::dlsym(scope, name.as_ptr()) } as usize;
            [libc::RTLD_DEFAULT, own].into_iter().map(found).find(|&addr| addr != 0)
        };
        let (abi, byte) = match find("ompi_mpi_byte") {
            Some(byte) => (OPEN_MPI, byte),
            // MPICH's `mpi.h` names this function, so each library with its interface has it.
            None => find("MPIR_Dup_fn").map(|_| (MPICH, MPICH_BYTE))?,
        };
        Some(Self { abi, byte, queries: QUERIES.iter().map(|name| find(name)).collect() })
    }

    pub fn has(&self, query: Query) -> bool {
        self.queries[query as usize].is_some()
    }

    /// The `N` results of a routine that takes their addresses after its other arguments. `None` if
    /// it fails, or the library lacks it.
    ///
    /// # Safety
    /// The arguments are right for the routine, and no result is larger than a `T`.
    pub unsafe fn ask<T: Default + Copy, const N: usize>(
        &self,
        query: Query,
        arguments: &[usize],
    ) -> Option<[T; N]> {
        let mut results = [T::default(); N];
        let places = results.each_mut().map(|result| std::ptr::from_mut(result) as usize);
        // SAFETY: the caller's promise.
        let error =
            unsafe { invoke(self.queries[query as usize]?, &[arguments, &places].concat()) };
        (error == 0).then_some(results)
    }

    /// The `N` results of type `int` of a routine about a communicator that the program has given.
    pub fn of_communicator<const N: usize>(
        &self,
        query: Query,
        arguments: &[usize],
    ) -> Option<[i32; N]> {
        // SAFETY: the library checks the handle, as it does in the program's own call.
        unsafe { self.ask(query, arguments) }
    }

    /// The handle in an argument.
    pub fn handle(&self, word: usize) -> Handle {
        word & usize::MAX >> (64 - 8 * self.abi.handle_size)
    }

    /// # Safety
    /// `array` has more than `index` handles.
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller's promise.
        self.handle(unsafe { integer_at(array, index, self.abi.handle_size == 8) } as usize)
    }
}

/// # Safety
/// `array` has more than `index` integers, of 64 bits if `is_large` and otherwise of 32.
pub unsafe fn integer_at(array: usize, index: usize, is_large: bool) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        match is_large {
            true => (array as *const isize).add(index).read_unaligned(),
            false => (array as *const i32).add(index).read_unaligned() as isize,
        }
    }
}
