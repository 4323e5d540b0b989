//! Calls that are given up when they are no longer wanted, or made again when they fail by no fault of theirs.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Exit, Result};
use optgym_service::process::interrupt;
use rustix::process::Signal;

/// The pause before each new attempt. Whatever killed one process may be at work for a moment.
const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(300), Duration::from_secs(1)];

thread_local! {
    static IS_UNWANTED: RefCell<Option<Rc<dyn Fn() -> bool>>> = const { RefCell::new(None) };
}

/// Runs `work`, whose waits for a compiler or a server fail once `is_unwanted` holds. `None` if one did.
pub(crate) fn unless<T>(is_unwanted: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> Option<T> {
    struct Restore(Option<Rc<dyn Fn() -> bool>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_UNWANTED.set(self.0.take());
        }
    }
    let _outer = Restore(IS_UNWANTED.replace(Some(Rc::new(is_unwanted))));
    interrupt::interruptible(is_unwanted_now, || Some(work()).filter(|_| !interrupt::has_stopped()))
}

/// Asks at once, where a wait asks only now and then.
pub(crate) fn is_unwanted_now() -> bool {
    IS_UNWANTED.with_borrow(Clone::clone).is_some_and(|is_unwanted| is_unwanted())
}

/// Fails if this thread's work is no longer wanted. What a call gave as it was cut short is not to be believed.
pub(crate) fn still_wanted() -> Result<()> {
    if interrupt::is_asked() { Err(interrupt::error()) } else { Ok(()) }
}

/// Whether an error says nothing of the program or the actions: a process was killed, or the system refused.
fn is_transient(error: &Error) -> bool {
    let killed = Exit::Signal(Signal::KILL.as_raw());
    error.kind() == ErrorKind::Io || error.process().is_some_and(|process| process.exit == killed)
}

/// Makes a call to an environment, and again after a transient error. One that fails has changed nothing.
pub(crate) fn retried<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in PAUSES {
        match call() {
            Err(error) if is_transient(&error) && still_wanted().is_ok() => {
                tracing::info!(%error, "trying again");
                std::thread::sleep(pause);
            }
            result => return result,
        }
    }
    call()
}
