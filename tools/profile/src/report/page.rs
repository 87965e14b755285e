//! A report as one page that needs no other file and no network.

use serde::Serialize;

use super::{Costs, Label, Report, Spread};
use crate::timeline::Timeline;

/// What the page's script draws.
#[derive(Serialize)]
struct Data<'a> {
    title: String,
    report: &'a Report,
    total: Costs,
    spread: Option<Spread>,
    timeline: Option<&'a Timeline>,
    /// Of the rows that the timeline's spans name.
    labels: &'a [Label],
}

impl Report {
    /// The page, without a timeline.
    pub fn html(&self) -> String {
        self.page(None)
    }

    pub(crate) fn page(&self, timeline: Option<(&Timeline, &[Label])>) -> String {
        let (timeline, labels) = timeline.unzip();
        let (title, total, spread) = (self.title(), self.total(), self.spread());
        let data =
            Data { title, report: self, total, spread, timeline, labels: labels.unwrap_or(&[]) };
        // Without a `<`, no name can end the element that holds the data.
        let data =
            serde_json::to_string(&data).expect("only numbers and strings").replace('<', "\\u003c");
        format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            data = data
        )
    }
}
