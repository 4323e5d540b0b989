//! Building a linked artifact with other choices than its build made.
//!
//! A build's objects stay the stock ones. `optgym cc` appends to each the code that it was made from, as a
//! [`Unit`](unit::Unit), and the [`Link`](link::Link) of the artifact compiles that again by a recipe's
//! [`Choices`](choices::Choices). A search and a build go through the same [`Tool`](tools::Tool), so they get the
//! same bytes.

pub mod choices;
pub mod image;
pub mod link;
pub mod menu;
pub mod objective;
pub mod tools;
pub mod unit;
