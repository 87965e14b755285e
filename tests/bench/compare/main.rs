//! Runs the same binaries on LLVM's runtime and on lighter, in turn, and prints Markdown tables.
//! One table has GCC's build and its libgomp in LLVM's place.
//! Arguments select tables, or single workloads.

mod cuda;
mod goals;
mod measure;
mod programs;
mod rows;
mod tables;
mod text;
mod virtual_gpu;

use std::process::ExitCode;

/// The programs that list their workloads. Each is a table.
const LISTING: [(&str, &str); 6] = [
    ("overhead", "overhead.c"),
    ("further", "further.c"),
    ("clauses", "clauses.c"),
    ("routines", "routines.c"),
    ("c++", "objects.cpp"),
    ("fortran", "fortran.f90"),
];
const OTHERS: [(&str, fn()); 6] = [
    ("variants", tables::variants),
    ("liboffload", tables::liboffload),
    ("memory", tables::memory),
    ("scaling", tables::scaling),
    ("profile", tables::profile),
    ("virtual-gpu", virtual_gpu::tables),
];

fn main() -> ExitCode {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let wanted = |name: &str| names.is_empty() || names.iter().any(|given| given == name);
    let mut timed = Vec::from(LISTING.map(|(table, file)| (table, rows::listed(file))));
    timed.insert(1, ("libgomp", rows::beside_libgomp()));
    timed.push(("programs", rows::programs()));

    let mut known = Vec::from(OTHERS.map(|(table, _)| table));
    known.push("cuda");
    for (table, rows) in &timed {
        known.extend([*table].into_iter().chain(rows.iter().map(|row| row.name.as_str())));
    }
    known.sort_unstable();
    known.dedup();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("{name:?} is none of: {}", known.join(", "));
        return ExitCode::FAILURE;
    }

    let mut short = vec![];
    for (table, mut rows) in timed {
        rows.retain(|row| wanted(table) || wanted(&row.name));
        if !rows.is_empty() {
            short.extend(rows::print(table, rows, wanted(table)));
        }
    }
    if wanted("cuda") {
        short.extend(cuda::table());
    }
    OTHERS.iter().filter(|(table, _)| wanted(table)).for_each(|(_, print)| print());
    if short.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("under goal: {}", short.join(", "));
    ExitCode::FAILURE
}
