//! The calls on sessions, which go in a batch when their thread is in a [`Batcher`].

use std::sync::atomic::Ordering::Relaxed;

use optgym_proto::wire::optgym::call::Request;
use optgym_proto::wire::optgym::call_result::Reply;
use optgym_proto::wire::optgym::optgym_service_client::OptgymServiceClient;
use optgym_proto::wire::optgym::{BatchRequest, Call, CallResult};
use optgym_proto::wire::{MAX_MESSAGE_BYTES, compiler_gym as pb};
use optgym_proto::{Error, ErrorKind, Result};

use super::Grpc;
use super::batcher::{Answer, Answers, Batcher};

/// A request that can be part of a batch.
pub(super) trait SessionRequest {
    type Reply;

    fn wrap(self) -> Request;

    fn unwrap(reply: Reply) -> Option<Self::Reply>;
}

macro_rules! session_calls {
    ($($method:ident: $kind:ident($request:ident) -> $reply:ident,)*) => {
        $(impl SessionRequest for pb::$request {
            type Reply = pb::$reply;

            fn wrap(self) -> Request {
                Request::$kind(self)
            }

            fn unwrap(reply: Reply) -> Option<pb::$reply> {
                if let Reply::$kind(reply) = reply { Some(reply) } else { None }
            }
        })*

        fn send_alone(grpc: &Grpc, request: Request) -> Result<Reply> {
            match request {
                $(Request::$kind(request) => grpc.call(async |client| client.$method(request).await).map(Reply::$kind),)*
            }
        }
    };
}

session_calls! {
    start_session: StartSession(StartSessionRequest) -> StartSessionReply,
    step: Step(StepRequest) -> StepReply,
    fork_session: ForkSession(ForkSessionRequest) -> ForkSessionReply,
    end_session: EndSession(EndSessionRequest) -> EndSessionReply,
    send_session_parameter: SendSessionParameter(SendSessionParameterRequest) -> SendSessionParameterReply,
}

fn mismatched() -> Error {
    Error::new(ErrorKind::Protocol, "the replies in a batch do not match its calls")
}

impl Grpc {
    pub(super) fn session_call<R: SessionRequest>(&self, request: R) -> Result<R::Reply> {
        let answer = match Batcher::current().filter(|_| !self.lacks_batches.load(Relaxed)) {
            Some(batcher) => batcher.call(self.pool.address(), request.wrap(), |all| self.send_batch(all)),
            None => Answer::Unsent(request.wrap()),
        };
        let reply = match answer {
            Answer::Done(reply) => reply,
            Answer::Unsent(request) => send_alone(self, request),
        };
        R::unwrap(reply?).ok_or_else(mismatched)
    }

    fn send_batch(&self, requests: Vec<Request>) -> Answers {
        let calls = requests.iter().map(|request| Call { request: Some(request.clone()) }).collect();
        let reply = self.pool.call(async |channel| {
            let mut client = OptgymServiceClient::new(channel)
                .max_decoding_message_size(MAX_MESSAGE_BYTES)
                .max_encoding_message_size(MAX_MESSAGE_BYTES);
            client.batch(BatchRequest { calls }).await
        });
        let read = |result: CallResult| match result.reply.ok_or_else(mismatched)? {
            Reply::Error(error) => Err(error.into()),
            reply => Ok(reply),
        };
        match reply {
            Ok(reply) if reply.results.len() == requests.len() => {
                Answer::Done(reply.results.into_iter().map(read).collect())
            }
            // Nothing has been run, so each call can still go by itself.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.lacks_batches.store(true, Relaxed);
                Answer::Unsent(requests)
            }
            failed => Answer::Done(vec![Err(failed.err().unwrap_or_else(mismatched)); requests.len()]),
        }
    }
}
