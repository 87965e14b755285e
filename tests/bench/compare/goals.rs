//! The goals of `goals.tsv`: how many times as fast as a peer lighter must be.

/// The row for the geometric mean of the others.
pub const MEAN: &str = "geomean";

/// A runtime that lighter is timed beside. Each has a column, in which `-` stands for no goal.
#[derive(Clone, Copy)]
pub enum Peer {
    Llvm,
    Libgomp,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Llvm => "LLVM",
            Self::Libgomp => "libgomp",
        }
    }

    /// The workloads that have a goal beside it.
    pub fn workloads(self) -> impl Iterator<Item = &'static str> {
        self.goals().map(|(name, _)| name).filter(|&name| name != MEAN)
    }

    pub fn goal(self, row: &str) -> Option<f64> {
        self.goals().find(|&(name, _)| name == row).map(|(_, goal)| goal)
    }

    fn goals(self) -> impl Iterator<Item = (&'static str, f64)> {
        let mut rows =
            include_str!("../goals.tsv").lines().map(|row| Vec::from_iter(row.split('\t')));
        let column = rows.next().unwrap().iter().position(|&name| name == self.name()).unwrap();
        rows.filter(move |row| row[column] != "-")
            .map(move |row| (row[0], row[column].parse().expect("a number")))
    }
}
