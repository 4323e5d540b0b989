//! Crossing into Rust and back: the GIL, signals and errors.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use optgym::{Error, ErrorKind, Result};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

/// What Python has raised during the call that this thread is in.
#[derive(Default)]
struct Call {
    raised: Option<PyErr>,
    /// Set by the first exception, for work that can wind up by itself.
    wind_up: Option<Arc<AtomicBool>>,
}

thread_local! {
    static CALL: RefCell<Call> = RefCell::default();
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Has this thread's calls time out after `seconds` from now, or never.
#[pyfunction]
pub fn set_deadline(seconds: Option<f64>) {
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
    DEADLINE.set(time.and_then(|time| Instant::now().checked_add(time)));
}

/// Keeps an exception for the end of the call, and returns whether the work should be cut off.
pub fn note_exception(exception: PyErr) -> bool {
    let (earlier, winds_up) = CALL.with_borrow_mut(|call| {
        let winds_up = call.wind_up.as_ref().is_some_and(|flag| !flag.swap(true, Ordering::Relaxed));
        (call.raised.replace(exception), winds_up)
    });
    drop(earlier);
    !winds_up
}

/// Runs the signal handlers too.
fn should_stop() -> bool {
    Python::attach(|py| py.check_signals()).is_err_and(note_exception)
        || DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline)
}

/// Runs `work` without the GIL. An exception from a signal handler, as for Ctrl-C, cuts it off.
pub fn blocking<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    match watched(py, None, work) {
        (_, Some(exception)) => Err(exception),
        (outcome, None) => outcome.map_err(raise),
    }
}

/// As [`blocking`], but the first exception only sets `wind_up`, and comes back beside the outcome.
pub fn watched<T: Send>(
    py: Python<'_>,
    wind_up: Option<Arc<AtomicBool>>,
    work: impl FnOnce() -> T + Send,
) -> (T, Option<PyErr>) {
    // A signal handler or a callback can make a call of its own.
    let outer = CALL.replace(Call { raised: None, wind_up });
    let outcome = py.detach(|| optgym::interruptible(should_stop, work));
    (outcome, CALL.replace(outer).raised)
}

/// Whose Python code is called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    /// A compiler's. Its exception comes back as a typed error, as it would from a server.
    Compiler,
    /// That of an observation, a reward or a strategy. Its exception comes back as it is.
    Extension,
}

#[derive(Debug)]
struct Raised(PyErr, Callee);

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a Python exception")
    }
}

impl std::error::Error for Raised {}

/// Runs a user's Python code. An exception becomes an error that has its traceback as text.
pub fn calling<T>(callee: Callee, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        call(py).map_err(|exception| {
            let arguments = (exception.clone_ref(py).into_value(py), callee == Callee::Compiler);
            let json =
                py.import("optgym.errors").and_then(|module| module.call_method1("_to_native", arguments));
            let error = json.ok().and_then(|json| serde_json::from_str::<Error>(&json.to_string()).ok());
            let error = error.unwrap_or_else(|| Error::new(ErrorKind::Internal, exception.to_string()));
            error.with_source(Raised(exception, callee))
        })
    })
}

/// The exception from `optgym.errors` for this kind of error, or the one that an extension raised.
pub fn raise(error: Error) -> PyErr {
    Python::attach(|py| {
        let raised = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Raised>());
        if let Some(Raised(exception, callee)) = raised
            && (*callee == Callee::Extension || !exception.is_instance_of::<PyException>(py))
        {
            return exception.clone_ref(py);
        }
        let details = serde_json::to_string(&error).unwrap_or_default();
        let module = py.import("optgym.errors");
        let made =
            module.and_then(|module| module.call_method1("_from_native", (error.to_string(), details)));
        let made = made.map_or_else(|failure| failure, PyErr::from_value);
        raised.iter().for_each(|raised| made.set_cause(py, Some(raised.0.clone_ref(py))));
        made
    })
}

/// A value that may wait for a server, a child or a disk as it is dropped, and so is dropped without the GIL.
pub struct Detached<T: Send>(Option<T>);

/// How long a drop waits for a server. One in this process never answers if the collector runs on its own thread,
/// or once the interpreter is exiting. The session is then left to expire.
const PATIENCE: Duration = Duration::from_secs(2);

impl<T: Send> Detached<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only a drop takes the value")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        thread_local! {
            static STARTED: Cell<Instant> = Cell::new(Instant::now());
        }
        STARTED.set(Instant::now());
        let value = self.0.take();
        let finish = || optgym::interruptible(|| STARTED.get().elapsed() > PATIENCE, || drop(value));
        Python::attach(|py| py.detach(finish));
    }
}

/// Takes an environment's lock. Waiting for it could never end in a signal handler, or in a forked child.
pub fn claim<T>(mutex: &Mutex<T>) -> PyResult<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(raise(Error::invalid(
            "the environment is in the middle of another call; give each thread a fork of its own",
        ))),
    }
}
