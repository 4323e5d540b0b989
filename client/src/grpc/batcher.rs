//! Lets threads share calls to a server.
//!
//! Each member of a batcher runs ordinary blocking code, so rewards and wrappers know nothing of batches. When
//! a member makes a call it waits until the others have made theirs or have finished, and the first to have
//! called then sends them all.

use std::cell::RefCell;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use optgym_proto::wire::Address;
use optgym_proto::wire::optgym::call::Request;
use optgym_proto::wire::optgym::call_result::Reply;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_service::lock;

/// How long calls wait for a member that is busy with something else. It may be loading a benchmark, or waiting
/// for a lock that one of the callers holds.
const PATIENCE: Duration = Duration::from_millis(10);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Batcher>>> = const { RefCell::new(None) };
}

/// Threads that are about to call one server.
#[derive(Default)]
pub(crate) struct Batcher {
    state: Mutex<State>,
    complete: Condvar,
}

#[derive(Default)]
struct State {
    /// The members that have neither finished nor are waiting for a reply.
    awaited: usize,
    /// The server of the calls so far.
    address: Option<Address>,
    requests: Vec<Request>,
    /// Where the answer to each request goes.
    callers: Vec<SyncSender<Delivery>>,
}

/// A caller's answer, and those that it must pass on. Waking a hundred threads would take one alone too long.
struct Delivery(Answer, Vec<(SyncSender<Delivery>, Answer)>);

/// A place in a batcher. The others wait for it until it is dropped.
pub(crate) struct Member(Arc<Batcher>);

/// What becomes of a request, or of several.
pub(super) enum Answer<Done = Result<Reply>, Unsent = Request> {
    Done(Done),
    /// The caller must send it by itself.
    Unsent(Unsent),
}

/// One result for each request, or the requests back.
pub(super) type Answers = Answer<Vec<Result<Reply>>, Vec<Request>>;

impl Batcher {
    pub(crate) fn join(self: &Arc<Self>) -> Member {
        self.lock().awaited += 1;
        Member(self.clone())
    }

    /// The batcher that this thread is a member of.
    pub(super) fn current() -> Option<Arc<Self>> {
        // An environment may be dropped, and end its session, while its thread's locals are.
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Adds a request to the next batch. If it is the first, this thread passes the batch to `send`.
    pub(super) fn call(
        &self,
        address: &Address,
        request: Request,
        send: impl FnOnce(Vec<Request>) -> Answers,
    ) -> Answer {
        let (caller, answer) = sync_channel(1);
        let mut state = self.lock();
        if state.address.get_or_insert_with(|| address.clone()) != address {
            return Answer::Unsent(request);
        }
        state.requests.push(request);
        state.callers.push(caller);
        if state.requests.len() == 1 {
            state.awaited -= 1;
            self.lead(state, send);
        } else {
            self.await_one_less(state);
        }
        let Ok(Delivery(answer, others)) = answer.recv() else {
            return Answer::Done(Err(Error::new(ErrorKind::Internal, "a batch of calls was dropped")));
        };
        deliver(others);
        answer
    }

    fn lead(&self, state: MutexGuard<'_, State>, send: impl FnOnce(Vec<Request>) -> Answers) {
        let waited = self.complete.wait_timeout_while(state, PATIENCE, |state| state.awaited > 0);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let (requests, callers) = (std::mem::take(&mut state.requests), std::mem::take(&mut state.callers));
        drop(state);
        let answers: Vec<_> = match if requests.len() > 1 { send(requests) } else { Answer::Unsent(requests) }
        {
            Answer::Done(results) => results.into_iter().map(Answer::Done).collect(),
            Answer::Unsent(requests) => requests.into_iter().map(Answer::Unsent).collect(),
        };
        self.lock().awaited += callers.len();
        deliver(callers.into_iter().zip(answers).collect());
    }

    fn await_one_less(&self, mut state: MutexGuard<'_, State>) {
        state.awaited = state.awaited.saturating_sub(1);
        let complete = state.awaited == 0 && !state.requests.is_empty();
        drop(state);
        if complete {
            self.complete.notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// Hands half of what is left to another caller, until nothing is.
fn deliver(mut answers: Vec<(SyncSender<Delivery>, Answer)>) {
    while let Some((caller, answer)) = answers.pop() {
        // A caller waits until it has this, and the channel has room for it.
        let _ = caller.send(Delivery(answer, answers.split_off(answers.len().div_ceil(2))));
    }
}

impl Member {
    /// Runs `work`, whose calls on this thread are shared with the other members. It must not panic.
    pub(crate) fn during<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(self.0.clone()));
        let result = work();
        CURRENT.set(None);
        result
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.await_one_less(self.0.lock());
    }
}
