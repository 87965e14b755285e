//! Turns what has been recorded into a report, and writes that.

use std::io::Write;

use lighter_host::log;

use crate::advice::Misstep;
use crate::options::{Form, Output};
use crate::places;
use crate::recorder::Recorder;
use crate::report::{self, Label, Report, Waste};
use crate::table::{Origin, Row, Subject};

/// Where the report goes.
pub struct Destinations {
    pub form: Option<Form>,
    pub report: Option<Output>,
    pub html: Option<Output>,
}

/// Fills in the rows and the waste of `report`, and writes it.
pub fn write(recorder: &Recorder, mut report: Report, to: Destinations) {
    let rows = &recorder.table.rows;
    let labels = labels(rows);
    for (row, label) in rows.iter().zip(&labels) {
        report.rows.push(report::Row { label: label.clone(), costs: row.costs, spread: None });
        report.waste.extend(waste(row, label).filter(|_| recorder.waste));
    }
    let report = report.tidied();
    if let Some(form) = to.form {
        let text = if form == Form::Json { report.json() } else { report.text() };
        match to.report {
            Some(output) => save(output, &text),
            None => log::write(&text),
        }
    }
    if let Some(output) = to.html {
        save(output, &report.page(recorder.timeline.as_ref().map(|line| (line, &labels[..]))));
    }
}

fn labels(rows: &[Row]) -> Vec<Label> {
    let places = places::of(rows.iter().filter_map(|row| match row.origin {
        Origin::Code(caller) => Some(caller),
        Origin::Line(_) => None,
    }));
    let label = |row: &Row| Label {
        place: match &row.origin {
            Origin::Code(caller) => places[caller].clone(),
            Origin::Line(place) => place.clone(),
        },
        variable: row.subject.variable().map(Into::into),
    };
    rows.iter().map(label).collect()
}

fn waste<'a>(row: &'a Row, label: &'a Label) -> impl Iterator<Item = Waste> + 'a {
    let item = row.subject.variable().filter(|_| matches!(row.subject, Subject::Variable(_)));
    let found = Misstep::ALL.into_iter().zip(row.waste).filter(|(_, cost)| cost.count > 0);
    found.map(move |(misstep, cost)| {
        let (class, fix) = (misstep.class().into(), misstep.fix(item));
        Waste { class, label: label.clone(), operation: misstep.activity(), cost, of: 0, fix }
    })
}

fn save(mut output: Output, text: &str) {
    if let Err(error) = output.file.write_all(text.as_bytes()) {
        output.complain(&error);
    }
}
