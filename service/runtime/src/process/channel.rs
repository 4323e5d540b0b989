//! Messages over a socket pair: a 32-bit length, then that many bytes of postcard. Descriptors can ride along.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interrupt;

const HEADER: usize = 4;
const MAX_MESSAGE: usize = 1 << 31;
/// The size of the read buffer between messages: enough for most in one system call.
const SMALL: usize = 4096;
/// The buffer grows by this much before any of a message has come, since its length may be a damaged worker's.
const ON_TRUST: usize = 16 << 20;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));

pub struct Channel {
    socket: UnixStream,
    buffer: Vec<u8>,
    filled: usize,
    descriptors: Vec<OwnedFd>,
    timeout: Option<Duration>,
}

/// A message as it goes over the socket.
pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
    let len = bytes.len() - HEADER;
    if len > MAX_MESSAGE {
        return Err(io::Error::other("the message is over 2 GiB"));
    }
    bytes[..HEADER].copy_from_slice(&(len as u32).to_le_bytes());
    Ok(bytes)
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, buffer: vec![0; SMALL], filled: 0, descriptors: Vec::new(), timeout: None }
    }

    /// Makes a send or receive that stalls for this long fail with `WouldBlock`. So does a receive that is
    /// interrupted.
    pub fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.timeout = Some(timeout);
        self.socket.set_read_timeout(Some(timeout.min(interrupt::INTERVAL)))?;
        self.socket.set_write_timeout(Some(timeout))
    }

    /// Sends a message, with at most two descriptors.
    pub fn send(&mut self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let bytes = frame(message)?;
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let send = || sendmsg(&self.socket, &[IoSlice::new(rest)], &mut control, SendFlags::NOSIGNAL);
            rest = &rest[retry_on_intr(send)?..];
            control.clear();
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.fill(HEADER)?;
        let len = u32::from_le_bytes(std::array::from_fn(|at| self.buffer[at])) as usize;
        if len > MAX_MESSAGE {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "its length is over 2 GiB"));
        }
        let end = HEADER + len;
        self.fill(end)?;
        let message = postcard::from_bytes(&self.buffer[HEADER..end]);
        self.buffer.copy_within(end..self.filled, 0);
        self.filled -= end;
        self.buffer.truncate(SMALL);
        self.buffer.shrink_to(SMALL);
        message.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// The descriptors that have come with the messages so far.
    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.descriptors)
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        let mut heard = Instant::now();
        while self.filled < wanted {
            if self.filled == self.buffer.len() {
                self.buffer.resize(wanted.min(ON_TRUST.max(2 * self.filled)), 0);
            }
            if self.timeout.is_some() && interrupt::is_asked() {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let into = &mut [IoSliceMut::new(&mut self.buffer[self.filled..])];
            let read = match recvmsg(&self.socket, into, &mut control, RecvFlags::CMSG_CLOEXEC) {
                Err(Errno::INTR) => continue,
                Err(Errno::AGAIN) if self.timeout.is_some_and(|timeout| heard.elapsed() < timeout) => {
                    continue;
                }
                read => read?,
            };
            heard = Instant::now();
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                    self.descriptors.extend(descriptors);
                }
            }
            if read.bytes == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.filled += read.bytes;
        }
        Ok(())
    }

    /// Whether the other side has closed its end, or does within `wait`.
    pub fn is_closed(&self, wait: Duration) -> bool {
        let mut fds = [PollFd::new(&self.socket, PollFlags::RDHUP)];
        retry_on_intr(|| poll(&mut fds, Timespec::try_from(wait).ok().as_ref())) != Ok(0)
    }

    /// Ends the conversation, even if a forked process holds a copy of the socket. Returns whether the other
    /// side closed its end within `wait`.
    pub fn hang_up(&self, wait: Duration) -> bool {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        self.is_closed(wait)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_bytes::ByteBuf;

    use super::*;

    #[test]
    fn a_large_message_arrives_whole_and_a_false_length_costs_little() {
        let (mut theirs, ours) = UnixStream::pair().unwrap();
        let (mut channel, large) = (Channel::new(ours), ByteBuf::from(b"0123456".repeat(ON_TRUST / 5)));
        let sent = [frame(&large).unwrap(), frame(&7_u8).unwrap(), vec![0x7f; 2 * SMALL]].concat();
        std::thread::spawn(move || theirs.write_all(&sent));
        assert!(channel.receive::<ByteBuf>().unwrap() == large);
        assert_eq!(channel.receive::<u8>().unwrap(), 7);
        assert_eq!(channel.receive::<u8>().unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        assert_eq!(channel.buffer.len(), ON_TRUST);
    }
}
