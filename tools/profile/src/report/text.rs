//! A report for the terminal.

use lighter_core::text::source::Text;
use lighter_os::log::count;

use super::{Costs, Report, Row, Tally, Waste};

/// The JSON and the page have all the rest.
const MOST_ROWS: usize = 40;
const MOST_FINDINGS: usize = 40;

/// Three digits and a unit.
fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (amount as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

fn time(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "us", "ms", "s"])
}

fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

/// Pads cells into columns, the first `left` of them to the left. Empty columns are left out.
fn columns(heads: &[&str], left: usize, rows: &[Vec<String>]) -> Vec<String> {
    let widest =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let shown = (0..heads.len()).filter(|&column| widest(column) > 0);
    let shown: Vec<_> =
        shown.map(|column| (column, widest(column).max(heads[column].len()))).collect();
    let line = |row: &Vec<String>| {
        let cell = |&(column, width): &(usize, usize)| match column < left {
            true => format!("  {:<width$}", row[column]),
            false => format!("  {:>width$}", row[column]),
        };
        shown.iter().map(cell).collect::<String>().trim_end().into()
    };
    let heads = heads.iter().map(|&head| head.into()).collect();
    [&heads].into_iter().chain(rows).map(line).collect()
}

const COSTS: [&str; 11] = [
    "Time",
    "Launches",
    "Kernel",
    "To device",
    "in",
    "From device",
    "in",
    "Between",
    "in",
    "Allocs",
    "Peak",
];

fn cost_cells(costs: &Costs) -> [String; COSTS.len()] {
    let if_any = |tally: Tally, text: String| if tally.count > 0 { text } else { String::new() };
    let copies = |tally: Tally| [if_any(tally, size(tally.bytes)), if_any(tally, time(tally.ns))];
    let Costs { kernels, allocations, .. } = *costs;
    let [[to, to_time], [from, from_time], [between, between_time]] =
        [costs.to_device, costs.from_device, costs.between_devices].map(copies);
    let [launches, allocs] =
        [kernels, allocations].map(|tally| if_any(tally, tally.count.to_string()));
    let (kernel, peak) =
        (if_any(kernels, time(kernels.ns)), if_any(allocations, size(costs.peak_bytes)));
    [
        time(costs.ns()),
        launches,
        kernel,
        to,
        to_time,
        from,
        from_time,
        between,
        between_time,
        allocs,
        peak,
    ]
}

fn row_cells(Row { label, costs, spread }: &Row) -> Vec<String> {
    let label = [label.place.short(), label.variable.clone().unwrap_or("(kernel)".into())];
    let spread =
        spread.map(|spread| [format!("{:.2}x", spread.imbalance), spread.slowest_rank.to_string()]);
    [&label[..], &cost_cells(costs), &spread.unwrap_or_default()].concat()
}

fn finding(Waste { class, label, cost, of, fix, .. }: &Waste) -> [String; 2] {
    let (place, variable) = (label.place.short(), label.variable.as_deref().unwrap_or_default());
    let noun = if class.ends_with("allocation") { "allocation" } else { "transfer" };
    let (times, bytes, time) =
        (format!("{} of {}", cost.count, count(*of, noun)), size(cost.bytes), time(cost.ns));
    [format!("  {place}: {class}: {variable}: {times}, {bytes}, {time}"), format!("      {fix}")]
}

impl Report {
    /// The totals, the worst rows and the worst waste.
    pub fn text(&self) -> String {
        let parts =
            [self.summary(), self.rank_table(), self.row_table(), self.findings(), self.hints()];
        let lines = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(&String::new());
        lines.iter().map(|line| format!("{}\n", Text(line.as_bytes()))).collect()
    }

    fn summary(&self) -> Vec<String> {
        let (total, title, wall) = (self.total(), self.title(), time(self.wall_ns));
        let ending = if self.complete { "" } else { ", until it was cut short" };
        let mut lines = vec![format!(
            "lighter profile: {title}: {wall} from the first use of a device{ending}"
        )];
        let Costs { kernels, allocations, .. } = total;
        lines.push(format!("  Kernels: {} in {}", kernels.count, time(kernels.ns)));
        let copies = [
            ("To device", total.to_device),
            ("From device", total.from_device),
            ("Between devices", total.between_devices),
        ];
        for (name, Tally { count: number, bytes, ns }) in
            copies.into_iter().filter(|kind| kind.1.count > 0)
        {
            lines.push(format!(
                "  {name}: {} in {}, {}",
                size(bytes),
                time(ns),
                count(number, "transfer")
            ));
        }
        lines.push(format!("  Allocations: {} in {}", allocations.count, time(allocations.ns)));
        lines.extend(self.devices.iter().map(|device| {
            format!(
                "  Peak memory of device {} ({}): {}",
                device.number,
                device.backend,
                size(device.peak_bytes)
            )
        }));
        lines
    }

    fn rank_table(&self) -> Vec<String> {
        let Some(spread) = self.spread() else { return Vec::new() };
        let mut ranks: Vec<_> = self.ranks.iter().collect();
        if ranks.len() > MOST_ROWS {
            ranks.sort_by_key(|rank| std::cmp::Reverse(rank.costs.ns()));
        }
        let cells = |rank: &&super::Rank| {
            [&[rank.rank.to_string(), time(rank.wall_ns)][..], &cost_cells(&rank.costs)].concat()
        };
        let rows: Vec<_> = ranks.iter().take(MOST_ROWS).map(cells).collect();
        let (rank, most, least) =
            (spread.slowest_rank, time(spread.most_ns), time(spread.least_ns));
        let head = format!(
            "Imbalance {:.2}x: rank {rank} offloads for {most}, the quickest rank for {least}",
            spread.imbalance
        );
        let table = columns(&[&["Rank", "Wall"][..], &COSTS].concat(), 1, &rows);
        [vec![head], table, rest(ranks.len(), MOST_ROWS)].concat()
    }

    fn row_table(&self) -> Vec<String> {
        let rows: Vec<_> = self.rows.iter().take(MOST_ROWS).map(row_cells).collect();
        let heads = [&["Line", "Variable"][..], &COSTS, &["Imbalance", "Slowest"]].concat();
        let table = if rows.is_empty() { Vec::new() } else { columns(&heads, 2, &rows) };
        [table, rest(self.rows.len(), MOST_ROWS)].concat()
    }

    fn findings(&self) -> Vec<String> {
        let lost = self.waste.iter().fold(0, |sum: u64, waste| sum.saturating_add(waste.cost.ns));
        let head = match self.waste.len() {
            0 if !self.waste_checked => return Vec::new(),
            0 => "No waste found".into(),
            found => format!("Waste: {}, {} in all", count(found as u64, "finding"), time(lost)),
        };
        let findings = self.waste.iter().take(MOST_FINDINGS).flat_map(finding).collect();
        [vec![head], findings, rest(self.waste.len(), MOST_FINDINGS)].concat()
    }

    fn hints(&self) -> Vec<String> {
        let unplaced = self.rows.iter().any(|row| row.label.place.line == 0);
        unplaced
            .then(|| "Compile with -g to see source lines and the names of variables.".into())
            .into_iter()
            .collect()
    }
}

fn rest(all: usize, shown: usize) -> Vec<String> {
    (all > shown)
        .then(|| format!("  and {} more, which --json and --html list", all - shown))
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits() {
        assert_eq!(
            [0, 999, 1000, 99_960, 999_600, 7_200_000_000_000].map(time),
            ["0 ns", "999 ns", "1.00 us", "100 us", "1.00 ms", "7200 s"]
        );
        assert_eq!(
            [8, 1000, 1536, 40 << 20].map(size),
            ["8 B", "0.98 KiB", "1.50 KiB", "40.0 MiB"]
        );
    }
}
