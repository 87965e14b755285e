//! What the checker could not watch. The summary names it, so that silence is a promise.

use super::Reports;
use super::schema::Unwatched;

impl Reports {
    /// `what` names a function, a file or a variable. `why` ends the sentence "... is not checked: ".
    pub fn not_watched(&mut self, what: &str, why: &str) {
        self.unwatched.insert(Unwatched { what: what.into(), why: why.into() });
    }
}
