//! What `optgym doctor` reports.

use optgym_proto::Result;

/// Whether something that an environment uses is installed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// What it is, and what it is for.
    pub what: String,
    /// Whether the environment is of no use without it.
    pub required: bool,
    /// Where or which it is, or an error that says how to get it.
    pub found: Result<String>,
}

impl Check {
    /// A check of something that the environment cannot do without.
    pub fn required(what: &str, found: Result<String>) -> Self {
        Self { what: what.to_owned(), required: true, found }
    }

    /// A check of something that only some of its uses need.
    pub fn optional(what: &str, found: Result<String>) -> Self {
        Self { required: false, ..Self::required(what, found) }
    }
}
