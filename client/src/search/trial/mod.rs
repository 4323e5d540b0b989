//! What strategies and the judge both build on: a search's task, and running and measuring trials of it.

pub(crate) mod clock;
pub(crate) mod episode;
pub(crate) mod noise;
pub(crate) mod task;
pub(crate) mod walker;
pub(crate) mod watch;
