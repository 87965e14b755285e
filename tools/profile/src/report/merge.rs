//! One report for all ranks of a job.

use rustc_hash::FxHashMap;

use super::{Label, Rank, Report, Spread, joined};

/// The sum of the reports of different ranks so far. It does not keep them.
#[derive(Default)]
pub struct Merger {
    job: Report,
    times: FxHashMap<Label, Times>,
}

/// Of one thing in several ranks.
#[derive(Default)]
struct Times {
    count: usize,
    sum: f64,
    least: Option<u64>,
    /// With its rank.
    most: (u64, u32),
}

impl Merger {
    /// Adds the report of one rank.
    pub fn add(&mut self, rank: u32, report: Report) {
        let job = &mut self.job;
        let first = job.ranks.is_empty();
        job.ranks.push(Rank { rank, wall_ns: report.wall_ns, costs: report.total() });
        for row in &report.rows {
            self.times.entry(row.label.clone()).or_default().add(rank, row.costs.ns());
        }
        job.program = report.program;
        job.complete = report.complete && (first || job.complete);
        job.waste_checked = report.waste_checked && (first || job.waste_checked);
        job.wall_ns = job.wall_ns.max(report.wall_ns);
        job.devices.extend(report.devices);
        job.rows.extend(report.rows);
        job.waste.extend(report.waste);
        if job.rows.len() > 8 * self.times.len() {
            *job = std::mem::take(job).tidied();
        }
    }

    /// The report of the whole job.
    pub fn finish(self) -> Report {
        let mut job = self.job.tidied();
        job.ranks.sort_by_key(|rank| rank.rank);
        let key = |device: &super::Device| (device.number, device.backend.clone());
        job.devices = joined(job.devices, key, |most, device| {
            most.peak_bytes = most.peak_bytes.max(device.peak_bytes);
        });
        for row in &mut job.rows {
            row.spread = self.times[&row.label].spread(job.ranks.len());
        }
        job
    }
}

impl Report {
    /// How the whole offload time differs between the ranks, if there are any.
    pub fn spread(&self) -> Option<Spread> {
        let mut times = Times::default();
        self.ranks.iter().for_each(|rank| times.add(rank.rank, rank.costs.ns()));
        times.spread(self.ranks.len())
    }
}

impl Times {
    fn add(&mut self, rank: u32, ns: u64) {
        (self.count, self.sum) = (self.count + 1, self.sum + ns as f64);
        self.least = Some(self.least.map_or(ns, |least| least.min(ns)));
        self.most = self.most.max((ns, rank));
    }

    /// The `ranks` that have added no time took none.
    fn spread(&self, ranks: usize) -> Option<Spread> {
        let (least, (most_ns, slowest_rank)) = (self.least?, self.most);
        let least_ns = if self.count < ranks { 0 } else { least };
        let imbalance = if most_ns == 0 { 1.0 } else { most_ns as f64 / (self.sum / ranks as f64) };
        Some(Spread { least_ns, most_ns, slowest_rank, imbalance })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_without_the_row_counts_as_idle() {
        let mut times = Times::default();
        [(0, 100), (2, 600), (3, 100)].into_iter().for_each(|(rank, ns)| times.add(rank, ns));
        let Spread { least_ns, most_ns, slowest_rank, imbalance } = times.spread(4).unwrap();
        assert_eq!((least_ns, most_ns, slowest_rank, imbalance), (0, 600, 2, 3.0));
    }
}
