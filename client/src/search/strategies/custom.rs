//! Strategies from other crates, and the names that they go by.

use std::sync::{Arc, Mutex};

use optgym_proto::{Error, Result, position_by_name};
use optgym_service::lock;

use super::{Optimizer, Strategy};

static REGISTERED: Mutex<Vec<CustomStrategy>> = Mutex::new(Vec::new());

/// A strategy of your own. Put it in [`Search::custom`](crate::search::Search::custom), or
/// [`register`](Self::register) it for the command line, as `examples/outside_strategy.rs` does.
#[derive(Clone)]
pub struct CustomStrategy {
    name: String,
    start: Arc<dyn Fn() -> Box<dyn Optimizer> + Send + Sync>,
}

impl CustomStrategy {
    /// `start` is called once for each search. Results record the name, and a resumed run knows them by it.
    pub fn new<O: Optimizer + 'static>(name: &str, start: impl Fn() -> O + Send + Sync + 'static) -> Self {
        Self { name: name.to_owned(), start: Arc::new(move || Box::new(start())) }
    }

    /// Its name on the command line and in results.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes its name known throughout this process, to [`Search::set_strategy`](crate::search::Search::set_strategy)
    /// and so to `optgym search --strategy`. It fails if the name is empty or taken.
    pub fn register(self) -> Result<()> {
        let mut registered = lock(&REGISTERED);
        if self.name.is_empty() || names(&registered).any(|name| name == self.name) {
            return Err(Error::invalid(format!(
                "a strategy cannot be called {:?}, which is empty or taken",
                self.name
            )));
        }
        registered.push(self);
        Ok(())
    }

    /// The registered strategy with this name, or `None` if the name is a built-in one's.
    pub(in crate::search) fn named(name: &str) -> Result<Option<Self>> {
        let registered = lock(&REGISTERED);
        let at = position_by_name("strategy", name, names(&registered))?;
        Ok(at.checked_sub(Strategy::ALL.len()).map(|at| registered[at].clone()))
    }

    pub(in crate::search) fn start(&self) -> Box<dyn Optimizer> {
        (self.start)()
    }
}

/// The built-in names, and then the registered ones.
fn names(registered: &[CustomStrategy]) -> impl Iterator<Item = &str> + Clone {
    Strategy::ALL.iter().map(|(name, _)| *name).chain(registered.iter().map(CustomStrategy::name))
}

impl std::fmt::Debug for CustomStrategy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("CustomStrategy").field(&self.name).finish()
    }
}
