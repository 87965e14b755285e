//! The `teams` construct. Every team that is asked for exists: as many run at once as there are
//! processors for, and the others follow on the same threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::Imports;
use super::dealer::Dealer;
use super::fork::{self, Body};
use super::libomp::{Libomp, Location, Microtask, nowhere};
use super::reduction::{Combining, Lock};
use super::team::{self, Base, Limits, OVERSUBSCRIBED_THREADS, Origin, Team, UNLIMITED};
use crate::tools;

/// A `teams` construct's clauses. A number that is not positive stands for no clause.
#[derive(Clone, Copy, Default)]
pub struct Clauses {
    pub teams: i32,
    pub thread_limit: i32,
}

/// How a league is laid over the processors.
#[derive(Debug, PartialEq)]
struct Plan {
    teams: i32,
    /// Teams that run at once.
    abreast: i32,
    /// A team's threads, unless a clause says otherwise.
    threads: i32,
    most_threads: i32,
}

impl Plan {
    fn new(teams: i32, processors: i32) -> Self {
        let abreast = teams.min(processors);
        let threads = processors / abreast;
        Self { teams, abreast, threads, most_threads: threads.max(OVERSUBSCRIBED_THREADS / teams) }
    }
}

/// How many threads a league should keep busy.
fn processors(libomp: &Libomp, origin: Origin, base: Base) -> i32 {
    let threads = origin.device.settings().threads;
    // The thread that has deferred a region goes on working, or spins in `taskwait` and never
    // yields. A thread that shared its processor would hold up each barrier for a time slice.
    let issuer = origin.holds_helper && threads == (libomp.omp_get_num_procs)();
    // The other threads of the host's team may be running leagues too.
    ((threads - i32::from(issuer)) / base.neighbours).max(1)
}

/// Runs `body` once for each team. It gets libomp's number for the thread that runs it.
pub fn run(clauses: Clauses, body: impl Fn(i32) + Sync) {
    let (libomp, base) = team::open();
    let origin = team::current().origin;
    let device = origin.device;
    let given =
        |clause, setting: &AtomicI32| [clause, setting.load(Relaxed)].into_iter().find(|&n| n > 0);
    let processors = processors(libomp, origin, base);
    let teams = given(clauses.teams, &device.settings().teams).unwrap_or(1);
    // A race detector must see the teams on different threads, however few the processors are.
    let apart = if tools::find_races() { teams.min(OVERSUBSCRIBED_THREADS) } else { 1 };
    let plan = Plan::new(teams, processors.max(apart));
    let thread_limit = given(clauses.thread_limit, &device.settings().teams_thread_limit)
        .or(Some(base.thread_limit).filter(|&limit| limit != UNLIMITED))
        .unwrap_or(plan.most_threads);
    let limits = Limits { stated: thread_limit, most: plan.most_threads, usual: plan.threads };
    if teams == 1 {
        team::limit(limits);
        return body(libomp.thread());
    }
    let lock = Lock::new();
    let combining = match plan.abreast {
        1 => Combining::ALONE,
        // SAFETY: the teams have ended when the fork returns.
        _ => unsafe { Combining::under(&lock) },
    };
    let quiet = !origin.imports.contains(Imports::UNSEEN) && limits.usual.min(limits.stated) == 1;
    let team = Team::only(origin).in_league(teams, combining);
    let dealer = &Dealer::new(teams as u32, plan.abreast as u32, tools::find_races());
    (libomp.omp_set_max_active_levels)(base.active_level + 1);
    // The teams inherit this, and cap their own threads.
    libomp.limit_threads(base.thread_limit);
    // SAFETY: the number is this thread's.
    unsafe { (libomp.__kmpc_push_num_threads)(nowhere(), libomp.thread(), plan.abreast) };
    fork::threads(libomp, nowhere(), move |thread, in_league| {
        let turns = dealer.turns(in_league as u32, (libomp.omp_get_num_threads)() as u32);
        team::away(|| match quiet {
            true => team.quietly(limits, thread).run(turns, || body(thread)),
            false => team.run(turns, || {
                team::limit(limits);
                team::with_libraries(|| body(thread));
            }),
        })
    });
}

thread_local! {
    /// The clauses of the calling thread's next `teams` construct.
    static PUSHED: Cell<Clauses> = const { Cell::new(Clauses { teams: 0, thread_limit: 0 }) };
}

pub extern "C" fn __kmpc_push_num_teams(_: Location, _thread: i32, teams: i32, thread_limit: i32) {
    PUSHED.set(Clauses { teams, thread_limit });
}

pub extern "C" fn __kmpc_push_num_teams_51(
    _: Location,
    _thread: i32,
    _fewest: i32,
    teams: i32,
    thread_limit: i32,
) {
    PUSHED.set(Clauses { teams, thread_limit });
}

pub unsafe extern "C" fn fork_teams(
    _: Location,
    count: u32,
    microtask: Microtask,
    captures: *const usize,
) {
    // SAFETY: the arguments are the compiler's.
    let body = unsafe { Body::new(microtask, captures, count as usize) };
    run(PUSHED.take(), move |thread| body.run(thread, 0));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_league_fills_the_processors_and_oversubscribes_them_only_so_far() {
        let plan =
            |teams, abreast, threads, most_threads| Plan { teams, abreast, threads, most_threads };
        assert_eq!(Plan::new(1, 128), plan(1, 1, 128, 128));
        assert_eq!(Plan::new(3, 16), plan(3, 3, 5, 21));
        assert_eq!(Plan::new(8, 2), plan(8, 2, 1, 8));
        assert_eq!(Plan::new(i32::MAX, 16), plan(i32::MAX, 16, 1, 1));
    }
}
