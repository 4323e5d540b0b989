//! What every request passes first: the check of its token, and that it is a call at all.

use std::convert::Infallible;
use std::future::ready;
use std::task::{Context, Poll};

use optgym_proto::wire::TOKEN_VARIABLE;
use optgym_proto::{Error, ErrorKind};
use optgym_runtime::limits::exceeded;
use tonic::body::Body;
use tonic::codegen::http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use tonic::codegen::http::{Method, Request, Response, StatusCode, Version};
use tonic::codegen::{BoxFuture, Service};
use tonic::service::Routes;
use tonic::{Code, Status};

use super::calls::Calls;
use super::report;

/// Probes have no token, and learn only that the server is up.
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

#[derive(Clone)]
pub(super) struct Gate {
    pub routes: Routes,
    pub calls: Calls,
    /// The hash of the `authorization` header. Hashes are compared in constant time.
    pub token: Option<blake3::Hash>,
}

impl Gate {
    fn admits(&self, request: &Request<Body>) -> bool {
        let given = || request.headers().get(AUTHORIZATION).map(|value| blake3::hash(value.as_bytes()));
        self.token.is_none() || given() == self.token || request.uri().path() == HEALTH_CHECK
    }
}

/// A web page can have a browser post any bytes to loopback, but never over plain HTTP/2, and not with this type.
fn is_call(request: &Request<Body>) -> bool {
    let is_grpc = |value: &HeaderValue| value.as_bytes().starts_with(b"application/grpc");
    request.method() == Method::POST
        && request.version() == Version::HTTP_2
        && request.headers().get(CONTENT_TYPE).is_some_and(is_grpc)
}

fn text(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Body::new(text));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

/// Gives a type to the errors of a request that could not be decoded, which are the only ones without details.
fn typed(response: Response<Body>) -> Response<Body> {
    let status = Status::from_header_map(response.headers()).filter(|status| status.details().is_empty());
    let error = match status {
        Some(status) if status.code() == Code::OutOfRange => {
            exceeded("message_size", "the request is too large")
        }
        Some(status) if status.code() == Code::Internal => Error::invalid(status.message()),
        _ => return response,
    };
    Status::from(error).into_http()
}

impl Service<Request<Body>> for Gate {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Service::<Request<Body>>::poll_ready(&mut self.routes, context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let response = match (self.admits(&request), is_call(&request)) {
            (true, true) => {
                let response = self.routes.call(request);
                return Box::pin(async { response.await.map(typed) });
            }
            (true, false) if request.uri().path() == "/metrics" => {
                let mut page = text(StatusCode::OK, report::prometheus(self.calls.open_sessions()));
                page.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(report::CONTENT_TYPE));
                page
            }
            (true, false) => text(StatusCode::NOT_FOUND, "this is a gRPC server; try /metrics\n".into()),
            (false, is_call) => {
                report::REFUSED_TOKENS.increment();
                let message = format!("the token is missing or wrong; put this server's in {TOKEN_VARIABLE}");
                match is_call {
                    true => Status::from(Error::new(ErrorKind::PermissionDenied, message)).into_http(),
                    false => text(StatusCode::UNAUTHORIZED, message + "\n"),
                }
            }
        };
        Box::pin(ready(Ok(response)))
    }
}
