//! Turns what has been recorded into a report, and writes that.

use lighter_os::log;
use lighter_os::output::Output;
use lighter_os::settings::Form;

use crate::advice::Misstep;
use crate::options::save;
use crate::recorder::Recorder;
use crate::report::{self, Report, Waste};
use crate::table::{Row, Token, UNNAMED};

/// Where the report goes.
pub struct Destinations {
    pub form: Option<Form>,
    pub report: Option<Output>,
    pub html: Option<Output>,
}

/// Fills in the rows and the waste of `report`, and writes it.
pub fn write(recorder: &Recorder, mut report: Report, to: Destinations) {
    let rows = &recorder.table.rows;
    for row in rows {
        report.rows.push(report::Row { label: row.label.clone(), costs: row.costs, spread: None });
        let judged = recorder.waste && !matches!(row.token, Token::Descriptor(_));
        report.waste.extend(waste(row).filter(|_| judged));
    }
    let report = report.tidied();
    if let Some(form) = to.form {
        let text = if form == Form::Json { report.json() } else { report.text() };
        match to.report {
            Some(mut output) => _ = save(&mut output, text.as_bytes()),
            None => log::write(&text),
        }
    }
    if let Some(mut output) = to.html {
        let labels: Vec<_> = rows.iter().map(|row| row.label.clone()).collect();
        let page = report.page(recorder.timeline.as_ref().map(|line| (line, &labels[..])));
        save(&mut output, page.as_bytes());
    }
}

fn waste(row: &Row) -> impl Iterator<Item = Waste> {
    let Row { label, token, .. } = row;
    let item = label.variable.as_deref().filter(|_| matches!(token, Token::Variable(_)));
    let item = item.map(|name| if name == UNNAMED { "..." } else { name });
    let found = Misstep::ALL.into_iter().zip(row.waste).filter(|(_, cost)| cost.count > 0);
    found.map(move |(misstep, cost)| {
        let (class, fix) = (misstep.class().into(), misstep.fix(item));
        Waste { class, label: label.clone(), operation: misstep.activity(), cost, of: 0, fix }
    })
}
