//! An episode of decisions as a search sees it: playing one by a plan, and the flips to try in it.

pub(super) mod moves;
pub(super) mod play;
