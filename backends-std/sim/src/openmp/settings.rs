//! What OpenMP keeps for each device: its number, and the settings that its regions start with.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use lighter_os::settings;

use super::libomp;

/// The most devices that the simulator has.
const MOST_DEVICES: u32 = lighter_os::settings::SimulatedDevices::MOST;

/// `omp_sched_t`, from 1.
const SCHEDULES: [&str; 4] = ["static", "dynamic", "guided", "auto"];
const MONOTONIC: u32 = 1 << 31;

/// One of the simulator's devices.
#[derive(Clone, Copy)]
pub struct DeviceId(pub u32);

/// The host's settings may have been changed by the program, so these come from the environment.
pub struct Settings {
    pub threads: i32,
    pub dynamic: bool,
    pub active_levels: i32,
    /// The kind and the chunk size.
    pub schedule: (u32, i32),
    /// These two last from one region to the next. Zero leaves the choice to the simulator.
    pub teams: AtomicI32,
    pub teams_thread_limit: AtomicI32,
}

static NUMBERS: [AtomicI32; MOST_DEVICES as usize] = [const { AtomicI32::new(0) }; _];
static SETTINGS: [OnceLock<Settings>; MOST_DEVICES as usize] = [const { OnceLock::new() }; _];

impl DeviceId {
    /// Its OpenMP device number.
    pub fn number(self) -> i32 {
        NUMBERS[self.0 as usize].load(Relaxed)
    }

    pub fn set_number(self, number: usize) {
        NUMBERS[self.0 as usize].store(number as i32, Relaxed);
    }

    #[inline]
    pub(super) fn settings(self) -> &'static Settings {
        let slot = &SETTINGS[self.0 as usize];
        slot.get().unwrap_or_else(|| {
            // Finding libomp may wait for the loader's lock, so no other thread may wait for that.
            let processors = (libomp::get().omp_get_num_procs)();
            slot.get_or_init(|| Settings::read(self.number(), processors))
        })
    }
}

impl Settings {
    #[cold]
    fn read(device: i32, processors: i32) -> Self {
        let name = |name: &str| {
            let forms =
                [format!("{name}_DEV_{device}"), format!("{name}_DEV"), format!("{name}_ALL")];
            forms.into_iter().find(|form| settings::text(form).is_some()).unwrap_or(name.into())
        };
        let count = |of| settings::number(&name(of), 0..=i32::MAX as u32).map(u32::cast_signed);
        let threads = settings::parsed(&name("OMP_NUM_THREADS"), "a list of counts", parse_counts);
        let nested = settings::flag(&name("OMP_NESTED"))
            .unwrap_or(threads.as_ref().is_some_and(|counts| counts.len() > 1));
        let schedule = settings::parsed(&name("OMP_SCHEDULE"), "a schedule", parse_schedule);
        Self {
            threads: threads.map_or(processors, |counts| counts[0]),
            dynamic: settings::flag(&name("OMP_DYNAMIC")).unwrap_or(false),
            active_levels: count("OMP_MAX_ACTIVE_LEVELS").unwrap_or(if nested {
                i32::MAX
            } else {
                1
            }),
            schedule: schedule.unwrap_or((1, 0)),
            teams: count("OMP_NUM_TEAMS").unwrap_or(0).into(),
            teams_thread_limit: count("OMP_TEAMS_THREAD_LIMIT").unwrap_or(0).into(),
        }
    }
}

fn parse_count(text: &str) -> Option<i32> {
    text.trim().parse().ok().filter(|&count| count > 0)
}

fn parse_counts(text: &str) -> Option<Vec<i32>> {
    text.split(',').map(parse_count).collect()
}

/// `[modifier:]kind[,chunk]`
fn parse_schedule(text: &str) -> Option<(u32, i32)> {
    let (modifier, text) = match text.split_once(':').map(|(first, rest)| (first.trim(), rest)) {
        None => (0, text),
        Some(("nonmonotonic", rest)) => (0, rest),
        Some(("monotonic", rest)) => (MONOTONIC, rest),
        Some(_) => return None,
    };
    let (kind, chunk) = match text.split_once(',') {
        Some((kind, chunk)) => (kind, parse_count(chunk)?),
        None => (text, 0),
    };
    let kind = SCHEDULES.iter().position(|&name| name == kind.trim())? as u32 + 1;
    Some((kind | modifier, chunk))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules() {
        let good = ["static", "guided , 4", "monotonic: dynamic,2", "nonmonotonic:auto"];
        assert_eq!(
            good.map(parse_schedule),
            [(1, 0), (3, 4), (MONOTONIC | 2, 2), (4, 0)].map(Some)
        );
        assert_eq!(["fast", "static,0", "simd:static", "static,"].map(parse_schedule), [None; 4]);
    }

    #[test]
    fn thread_counts() {
        assert_eq!(parse_counts("4, 2"), Some(vec![4, 2]));
        assert_eq!(["0", "4,", "many"].map(parse_counts), [None, None, None]);
    }
}
