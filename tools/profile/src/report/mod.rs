//! A finished profile. Its JSON form is these types.

mod merge;
mod page;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use lighter_os::log::count;
use serde::{Deserialize, Serialize};

pub use self::merge::Merger;
use crate::timeline::Activity;

/// The profile of a process, or of all ranks of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// As it was started.
    pub program: String,
    /// Its number in an MPI job.
    pub rank: Option<u32>,
    /// False if the program was killed or aborted.
    pub complete: bool,
    /// Whether waste was looked for.
    pub waste_checked: bool,
    /// From the first use of a device to the end; in a job, the longest.
    pub wall_ns: u64,
    /// Those that were used.
    pub devices: Vec<Device>,
    /// In a job, each process.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<Rank>,
    /// Worst first.
    pub rows: Vec<Row>,
    /// Worst first.
    pub waste: Vec<Waste>,
}

/// A device that was used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    /// Its OpenMP device number.
    pub number: usize,
    /// Its kind.
    pub backend: String,
    /// The most that mappings and `omp_target_alloc` held at once; in a job, in any one rank.
    pub peak_bytes: u64,
}

/// One process of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rank {
    /// Its number.
    pub rank: u32,
    /// As in [`Report`].
    pub wall_ns: u64,
    /// Of all its rows, with the highest peak of any of its devices.
    #[serde(flatten)]
    pub costs: Costs,
}

/// A source line. Where the debug data gives none, `file` describes the code and `line` is zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

/// What a row is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label {
    /// The directive or the call.
    #[serde(flatten)]
    pub place: Place,
    /// A list item or a routine; `None` for the kernel.
    pub variable: Option<String>,
}

/// Some operations.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub ns: u64,
}

/// Operations of each kind.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Costs {
    pub kernels: Tally,
    pub to_device: Tally,
    pub from_device: Tally,
    pub between_devices: Tally,
    pub allocations: Tally,
    /// The most that these allocations held at once.
    pub peak_bytes: u64,
}

/// One line's kernel, or one of its variables.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    #[serde(flatten)]
    pub label: Label,
    #[serde(flatten)]
    pub costs: Costs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
}

/// How a time differs between the ranks of a job.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Spread {
    pub least_ns: u64,
    pub most_ns: u64,
    pub slowest_rank: u32,
    /// The longest time over the mean.
    pub imbalance: f64,
}

/// Operations that a program could do without.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waste {
    /// Such as `duplicate-transfer`.
    pub class: String,
    /// Where.
    #[serde(flatten)]
    pub label: Label,
    /// Of what kind they are.
    pub(crate) operation: Activity,
    /// The operations.
    #[serde(flatten)]
    pub cost: Tally,
    /// How many of their kind the row has, wasted or not.
    pub of: u64,
    /// What happened, and what to do.
    pub fix: String,
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.ns = self.ns.saturating_add(other.ns);
    }
}

impl AddAssign for Costs {
    fn add_assign(&mut self, other: Self) {
        self.kernels += other.kernels;
        self.to_device += other.to_device;
        self.from_device += other.from_device;
        self.between_devices += other.between_devices;
        self.allocations += other.allocations;
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
    }
}

impl Costs {
    #[inline]
    pub(crate) fn of(&mut self, activity: Activity) -> &mut Tally {
        match activity {
            Activity::Kernel => &mut self.kernels,
            Activity::ToDevice => &mut self.to_device,
            Activity::FromDevice => &mut self.from_device,
            Activity::Across => &mut self.between_devices,
            Activity::Allocate => &mut self.allocations,
        }
    }

    /// The time of all of them.
    pub fn ns(&self) -> u64 {
        let all = [
            self.kernels,
            self.to_device,
            self.from_device,
            self.between_devices,
            self.allocations,
        ];
        all.iter().fold(0, |sum, tally| sum.saturating_add(tally.ns))
    }
}

impl Place {
    /// `heat.c:12`
    pub fn short(&self) -> String {
        match self.line {
            0 => self.file.clone(),
            line => format!("{}:{line}", self.file.rsplit('/').next().unwrap_or_default()),
        }
    }
}

impl Report {
    /// The program, and its rank or the number of its ranks.
    pub fn title(&self) -> String {
        match (self.rank, self.ranks.len()) {
            (Some(rank), _) => format!("{}, rank {rank}", self.program),
            (None, 0) => self.program.clone(),
            (None, ranks) => format!("{}, {}", self.program, count(ranks as u64, "rank")),
        }
    }

    /// Of all rows, with the highest peak of any device.
    pub fn total(&self) -> Costs {
        let mut total = Costs::default();
        self.rows.iter().for_each(|row| total += row.costs);
        Costs { peak_bytes: self.devices.iter().map(|d| d.peak_bytes).max().unwrap_or(0), ..total }
    }

    /// On one line, so that the reports of several processes can share a stream.
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a report has only numbers and strings") + "\n"
    }

    /// With one row for each label and one finding for each fix there, worst first.
    pub(crate) fn tidied(mut self) -> Self {
        self.rows = joined(self.rows, |row| row.label.clone(), |sum, row| sum.costs += row.costs);
        self.rows.sort_by_key(|row| Reverse(row.costs.ns()));
        let key = |waste: &Waste| (waste.label.clone(), waste.fix.clone());
        self.waste = joined(self.waste, key, |sum, waste| sum.cost += waste.cost);
        let mut costs: BTreeMap<_, _> =
            self.rows.iter().map(|row| (&row.label, row.costs)).collect();
        for waste in &mut self.waste {
            waste.of = costs.get_mut(&waste.label).map_or(0, |all| all.of(waste.operation).count);
        }
        self.waste.sort_by_key(|waste| Reverse(waste.cost.ns));
        self
    }
}

fn joined<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K, add: impl Fn(&mut T, &T)) -> Vec<T> {
    let mut by_key = BTreeMap::new();
    for item in items {
        by_key.entry(key(&item)).and_modify(|sum| add(sum, &item)).or_insert(item);
    }
    by_key.into_values().collect()
}
