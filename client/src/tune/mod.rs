//! Making the linked artifact of a real build smaller or faster.
//!
//! ```no_run
//! use optgym::tune::Tune;
//!
//! # fn main() -> optgym::Result<()> {
//! let mut tune = Tune::new(["make", "-B", "CC=optgym cc arm-none-eabi-gcc"]);
//! (tune.artifact, tune.test) = (Some("app.elf".into()), Some("qemu-arm {}".into()));
//! let tuned = tune.run(|_| {})?;
//! println!("from {} to {}", tuned.stock, tuned.best);
//! # Ok(())
//! # }
//! ```

mod blame;
mod builds;
mod check;
mod outcome;
mod profiles;
mod project;
mod report;
mod script;
mod search;
mod session;
mod settings;
mod size;
mod speed;
mod swap;
mod test;
mod timing;
mod trials;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};

use optgym_proto::Result;
use optgym_service::process::interrupt;

pub use self::outcome::{Advice, Change, Checked, Contribution, Figure, HotFunction, Speed, Tuned, Workload};
pub use self::settings::{Event, Strategy, Tune};
pub use crate::linked::objective::{Allowance, Objective};

impl Tune {
    /// Records the build, searches, writes the recipe, and builds and tests with it. `listener` runs on this thread.
    pub fn run(&self, listener: impl FnMut(Event)) -> Result<Tuned> {
        self.monitor(|tell| builds::tune(self, tell), listener)
    }

    /// Builds with the recipe, and searches nothing. It is an error if the recipe is missing, an entry is unused or
    /// cannot be applied, the test fails, or the artifact has over `max_bytes`.
    pub fn check(&self, listener: impl FnMut(Event)) -> Result<Checked> {
        self.monitor(|tell| check::check(self, tell), listener)
    }

    /// The work has a thread of its own, so that an interrupt of the caller's ends the search and not the rest.
    fn monitor<T: Send>(
        &self,
        work: impl FnOnce(&dyn Fn(Event)) -> Result<T> + Send,
        mut listener: impl FnMut(Event),
    ) -> Result<T> {
        let (sender, events) = mpsc::channel();
        std::thread::scope(|scope| {
            let work =
                move || optgym_service::catch_panic("tuning", || work(&|event| drop(sender.send(event))));
            let thread = scope.spawn(work);
            loop {
                match events.recv_timeout(interrupt::INTERVAL) {
                    Ok(event) => listener(event),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => {
                        return thread.join().expect("its panic was caught");
                    }
                }
                self.interrupt.fetch_or(interrupt::is_asked(), Relaxed);
            }
        })
    }
}
