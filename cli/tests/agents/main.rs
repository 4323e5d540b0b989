//! The tools for language models, over the protocol and in the shell, and the observations that they show.

mod calls;
mod rewrites;
mod shell;
#[path = "../support/mod.rs"]
mod support;
mod trust;
mod views;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value as Json, json};
use support::*;

/// An `optgym mcp` that runs in a folder, and a client of it.
struct Mcp {
    process: Child,
    replies: BufReader<ChildStdout>,
    calls: u64,
}

impl Mcp {
    fn new(folder: &Folder, args: &[&str]) -> Self {
        let mut command = folder.optgym(&[&["mcp"], args].concat());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut mcp = Self { replies: BufReader::new(process.stdout.take().unwrap()), process, calls: 0 };
        let client = json!({ "name": "test", "version": "0" });
        mcp.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        mcp.receive();
        mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Returns the request's id.
    fn request(&mut self, method: &str, params: Json) -> u64 {
        self.calls += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.calls, "method": method, "params": params }));
        self.calls
    }

    fn receive(&mut self) -> Json {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The reply, or the error, which must be short.
    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Json) -> Json {
        let id = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let mut result =
            std::iter::repeat_with(|| self.receive()).find(|it| it["id"] == id).unwrap()["result"].take();
        let reply = result["structuredContent"].take();
        assert_eq!(result["isError"], !reply["error"].is_null(), "{reply}");
        assert!(reply.to_string().len() < 4000 || !arguments["limit"].is_null(), "{reply}");
        reply
    }

    #[track_caller]
    fn ok(&mut self, tool: &str, arguments: Json) -> Json {
        let reply = self.call(tool, arguments);
        assert!(reply["error"].is_null(), "{tool}: {reply}");
        reply
    }

    /// The error's message.
    #[track_caller]
    fn refusal(&mut self, tool: &str, arguments: Json) -> String {
        let reply = self.call(tool, arguments);
        reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{tool}: {reply}")).into()
    }

    /// A session for bytes.
    #[track_caller]
    fn start(&mut self, benchmark: &str) -> Json {
        self.ok("start", json!({ "benchmark": benchmark, "objective": "ObjectTextSizeBytes" }))["session"]
            .take()
    }

    #[track_caller]
    fn step(&mut self, session: &Json, actions: &[&str]) -> Json {
        self.ok("step", json!({ "session": session, "actions": actions }))
    }

    #[track_caller]
    fn validate(&mut self, session: &Json) -> Json {
        self.ok("validate", json!({ "session": session }))
    }
}

impl Drop for Mcp {
    /// The server ends with its input.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        assert!(self.process.wait().unwrap().success() || std::thread::panicking());
    }
}

#[track_caller]
fn assert_says(text: impl std::fmt::Display, part: &str) {
    assert!(text.to_string().contains(part), "{text} lacks {part:?}");
}
