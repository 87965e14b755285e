//! One report for all ranks of a job.

use std::collections::BTreeMap;

use super::{Rank, Report, Spread, joined};

impl Report {
    /// The sum of the reports of different ranks. One that has no rank is numbered by its place.
    pub fn merged(reports: Vec<Self>) -> Self {
        let mut job = Self { complete: true, waste_checked: true, ..Self::default() };
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for (index, report) in (0..).zip(reports) {
            let rank = report.rank.unwrap_or(index);
            job.ranks.push(Rank { rank, wall_ns: report.wall_ns, costs: report.total() });
            for row in &report.rows {
                times.entry(row.label.clone()).or_default().push((rank, row.costs.ns()));
            }
            job.program = report.program;
            job.complete &= report.complete;
            job.waste_checked &= report.waste_checked;
            job.wall_ns = job.wall_ns.max(report.wall_ns);
            job.devices.extend(report.devices);
            job.rows.extend(report.rows);
            job.waste.extend(report.waste);
        }
        job.ranks.sort_by_key(|rank| rank.rank);
        job.devices = joined(
            job.devices,
            |d| (d.number, d.backend.clone()),
            |most, device| {
                most.peak_bytes = most.peak_bytes.max(device.peak_bytes);
            },
        );
        let mut job = job.tidied();
        for row in &mut job.rows {
            row.spread = Spread::of(&times[&row.label], job.ranks.len());
        }
        job
    }

    /// How the whole offload time differs between the ranks, if there are any.
    pub fn spread(&self) -> Option<Spread> {
        let times: Vec<_> = self.ranks.iter().map(|rank| (rank.rank, rank.costs.ns())).collect();
        Spread::of(&times, times.len())
    }
}

impl Spread {
    /// The ranks that have no time in the list took none.
    fn of(times: &[(u32, u64)], ranks: usize) -> Option<Self> {
        let &(slowest_rank, most_ns) = times.iter().max_by_key(|time| time.1)?;
        let least = times.iter().map(|time| time.1).min().filter(|_| times.len() >= ranks);
        let mean = times.iter().map(|time| time.1 as f64).sum::<f64>() / ranks as f64;
        let imbalance = if most_ns == 0 { 1.0 } else { most_ns as f64 / mean };
        Some(Self { least_ns: least.unwrap_or(0), most_ns, slowest_rank, imbalance })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_without_the_row_counts_as_idle() {
        let Spread { least_ns, most_ns, slowest_rank, imbalance } =
            Spread::of(&[(0, 100), (2, 600), (3, 100)], 4).unwrap();
        assert_eq!((least_ns, most_ns, slowest_rank, imbalance), (0, 600, 2, 3.0));
    }
}
