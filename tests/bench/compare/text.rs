//! Markdown tables of numbers.

pub fn heading(title: &str, columns: &[impl AsRef<str>]) {
    let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
    println!("\n| {title} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

/// With a decimal under 100, and with commas from 1,000.
pub fn number(value: f64) -> String {
    match value.round() as i64 {
        ..100 => format!("{value:.1}"),
        whole => with_commas(whole),
    }
}

fn with_commas(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}
