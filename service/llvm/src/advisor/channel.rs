//! One run of a compiler that asks for advice.
//!
//! LLVM opens two files by name. Here they are links to the compiler's own standard input and output, which are
//! pipes. So nothing waits to be opened, and the supervisor ends a compiler whose agent has gone.

use std::sync::Arc;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::{Child, Command, Output, Scratch};
use serde::Deserialize;

/// What stands between the callee and the caller in the stock inliner's refusal.
const REFUSAL: &str = "' not inlined into '";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Element {
    #[serde(rename = "int64_t")]
    Integer,
    #[serde(rename = "float")]
    Float,
}

#[derive(Clone, Debug, Deserialize)]
struct Tensor {
    name: String,
    #[serde(rename = "type")]
    element: Element,
    shape: Vec<usize>,
}

impl Tensor {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn bytes(&self) -> usize {
        self.len() * if self.element == Element::Integer { 8 } else { 4 }
    }
}

/// The tensors that each decision comes with.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Header {
    features: Vec<Tensor>,
}

impl Header {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(|tensor| tensor.name.as_str())
    }
}

/// A question that the compiler waits on.
pub(crate) struct Decision {
    header: Arc<Header>,
    values: Vec<f64>,
    /// The function that is being compiled.
    pub function: String,
    pub callee: String,
}

impl Decision {
    /// Each feature's name and elements, in LLVM's order.
    pub fn features(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.header.features.iter().scan(&self.values[..], |rest, tensor| {
            Some((tensor.name.as_str(), rest.split_off(..tensor.len())?))
        })
    }

    pub fn feature(&self, name: &str) -> Option<&[f64]> {
        self.features().find(|(known, _)| *known == name).map(|(_, elements)| elements)
    }
}

pub(crate) struct Channel {
    child: Child,
    header: Option<Arc<Header>>,
    /// How many modules it has begun. One command may compile several.
    pub modules: usize,
    context: String,
    /// What it has printed that is no part of the protocol.
    printed: Vec<u8>,
    remarks_read: u64,
}

fn garbled(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Protocol, format!("LLVM's advisor sent what optgym cannot read: {what}"))
}

impl Channel {
    /// Makes the two links in `scratch`, and gives the path that their names start with.
    pub fn link(scratch: &Scratch) -> Result<String> {
        let base = scratch.path().join("advice");
        for (extension, stream) in [("in", "/dev/stdin"), ("out", "/dev/stdout")] {
            let link = base.with_extension(extension);
            std::os::unix::fs::symlink(stream, &link).map_err(|error| Error::io(link.display(), error))?;
        }
        base.into_os_string().into_string().map_err(|_| Error::unsupported("TMPDIR is not UTF-8"))
    }

    /// `command` has an advisor's options, for a path from [`link`](Self::link).
    pub fn open(command: Command) -> Result<Self> {
        let (context, printed) = Default::default();
        Ok(Self { child: command.spawn()?, header: None, modules: 0, context, printed, remarks_read: 0 })
    }

    pub fn header(&self) -> Result<&Header> {
        self.header.as_deref().ok_or_else(|| Error::unsupported("this LLVM has no interactive advisor"))
    }

    /// Waits for the next decision. `None` once the compiler has ended.
    pub fn next(&mut self) -> Result<Option<Decision>> {
        #[derive(Deserialize)]
        struct Context {
            context: String,
        }
        while let Some(line) = self.child.read_line()? {
            if line.starts_with("{\"observation\":") {
                return self.read_decision().map(Some);
            } else if line.starts_with("{\"context\":") {
                self.context = serde_json::from_str::<Context>(&line).map_err(garbled)?.context;
            } else if line.starts_with("{\"features\":") {
                self.header = Some(serde_json::from_str(&line).map_err(garbled)?);
                self.modules += 1;
            } else {
                self.printed.extend(line.bytes().chain([b'\n']));
            }
        }
        Ok(None)
    }

    fn read_decision(&mut self) -> Result<Decision> {
        let header = self.header.clone().ok_or_else(|| garbled("a decision before its features' names"))?;
        let bytes = self.child.read_bytes(header.features.iter().map(Tensor::bytes).sum::<usize>() + 1)?;
        let (mut rest, mut values) = (&bytes[..], Vec::with_capacity(bytes.len() / 4));
        for tensor in &header.features {
            let own = rest.split_off(..tensor.bytes()).expect("their sum was read");
            match tensor.element {
                Element::Integer => {
                    values.extend(own.as_chunks().0.iter().map(|&each| i64::from_ne_bytes(each) as f64))
                }
                Element::Float => {
                    values.extend(own.as_chunks().0.iter().map(|&each| f64::from(f32::from_ne_bytes(each))))
                }
            }
        }
        match rest {
            b"\n" => Ok(Decision { header, values, function: self.context.clone(), callee: String::new() }),
            _ => Err(garbled("more features than it named")),
        }
    }

    /// Takes the names of the call from the last refusal since the decision before. Without one they stay empty.
    pub fn name(&mut self, decision: &mut Decision) -> Result<()> {
        let remarks = self.child.errors_since(self.remarks_read)?;
        self.remarks_read += remarks.len() as u64;
        if let Some((before, after)) = String::from_utf8_lossy(&remarks).rsplit_once(REFUSAL) {
            decision.callee = before.rsplit('\'').next().unwrap_or_default().to_owned();
            decision.function = after.split('\'').next().unwrap_or_default().to_owned();
        }
        Ok(())
    }

    pub fn answer(&mut self, answer: u8) -> Result<()> {
        self.child.send(&i64::from(answer).to_ne_bytes())
    }

    /// After the last decision. Any end but exit status 0 is an error.
    pub fn finish(self) -> Result<Output> {
        let mut output = self.child.finish()?;
        output.stdout = self.printed;
        Ok(output)
    }
}
