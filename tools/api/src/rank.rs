//! A process's place in an MPI job, as its launcher tells it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use lighter_os::settings;

/// What Open MPI, PMIx, MPICH and Cray's PALS set.
const VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID"];

/// This process's rank, if a launcher started it.
pub fn rank() -> Option<u32> {
    let read = |name| settings::text(name)?.parse().ok();
    // A batch script has a number too, but only the tasks of `srun` are in a step.
    let slurm = || read("SLURM_STEP_NUM_TASKS").and(read("SLURM_PROCID"));
    VARIABLES.into_iter().find_map(read).or_else(slurm)
}

/// How many ranks its job has, if the launcher says.
pub fn job_size() -> Option<u32> {
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    rank().and(sizes.into_iter().find_map(|name| settings::text(name)?.parse().ok()))
}

/// The launcher's name for its job, if it has one. MPICH's gives none.
pub fn job() -> Option<String> {
    let slurm = || {
        Some(format!("{}.{}", settings::text("SLURM_JOB_ID")?, settings::text("SLURM_STEP_ID")?))
    };
    rank().and(["PMIX_NAMESPACE", "PALS_APID"].into_iter().find_map(settings::text).or_else(slurm))
}

/// The path from which [`own_path`] has made this one, for any rank.
pub fn shared_path(path: &Path) -> PathBuf {
    let is_mark = |part: Option<&OsStr>| {
        part.and_then(|part| part.to_str()?.strip_prefix("rank"))
            .is_some_and(|rank| rank.parse::<u32>().is_ok())
    };
    let stem = path.with_extension("");
    match path.extension() {
        last if is_mark(last) => stem,
        Some(last) if is_mark(stem.extension()) => stem.with_extension(last),
        _ => path.into(),
    }
}

/// The file that this process writes when it is asked for `path`. For rank 3, `out.json` becomes
/// `out.rank3.json`, once. Devices and pipes, such as `/dev/stdout`, stay as they are.
pub fn own_path(path: &Path) -> PathBuf {
    let special = path.starts_with("/dev") && !path.starts_with("/dev/shm")
        || path.metadata().is_ok_and(|found| !found.is_file());
    rank().filter(|_| !special).map_or_else(|| path.into(), |rank| with_rank(path, rank))
}

fn with_rank(path: &Path, rank: u32) -> PathBuf {
    let mark = OsString::from(format!("rank{rank}"));
    match path.extension() {
        Some(last) if last == mark || path.with_extension("").extension() == Some(&mark) => {
            path.into()
        }
        Some(last) => path.with_extension(mark).with_added_extension(last),
        None => path.with_added_extension(mark),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rank_goes_before_the_extension_once() {
        for (given, own) in
            [("a.b/out.json", "a.b/out.rank3.json"), ("out", "out.rank3"), ("x.y.z", "x.y.rank3.z")]
        {
            assert_eq!(with_rank(given.as_ref(), 3), Path::new(own));
            assert_eq!(with_rank(own.as_ref(), 3), Path::new(own));
            assert_eq!(shared_path(own.as_ref()), Path::new(given));
        }
    }
}
