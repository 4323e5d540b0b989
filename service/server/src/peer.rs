//! Which user is at the other end of a loopback connection.
//!
//! TCP has no `SO_PEERCRED`, but the other end is a socket of this machine, and the kernel lists its owner.

use std::net::{IpAddr, SocketAddr};

/// An IPv6 socket can connect to an IPv4 address, and gRPC's own clients do just that.
const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// The tables are not read in one piece, so a row can be missed while other sockets come and go.
const READINGS: usize = 3;
const ESTABLISHED: &str = "01";

/// The owner of the socket at `peer` that is connected to `local`.
pub(super) fn user(peer: SocketAddr, local: SocketAddr) -> Option<u32> {
    let tables = TABLES.iter().cycle().take(READINGS * TABLES.len());
    tables.filter_map(|path| std::fs::read_to_string(path).ok()).find_map(|table| owner(&table, peer, local))
}

fn owner(table: &str, peer: SocketAddr, local: SocketAddr) -> Option<u32> {
    table.lines().find_map(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let &[_, from, to, state, _, _, _, user, _, inode, ..] = columns.as_slice() else { return None };
        // A socket that has been closed is listed as root's, whoever made it.
        let is_open = state == ESTABLISHED && inode != "0";
        (is_open && address(from)? == peer && address(to)? == local).then(|| user.parse().ok())?
    })
}

/// Reads `0100007F:1F90`, where the host is 32-bit words in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |at| u32::from_str_radix(host.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ipv6 = |bytes| <[u8; 16]>::try_from(bytes).map(IpAddr::from);
    let host = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(ipv6).ok()?;
    Some(SocketAddr::new(host.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::Arc;

    use optgym_proto::Options;
    use optgym_runtime::{Catalogue, Environment, Permissions, SessionTable};

    use super::*;
    use crate::{Access, Server};

    struct Empty;

    impl Catalogue for Empty {
        fn environments() -> impl Iterator<Item = &'static dyn Environment> {
            std::iter::empty()
        }
    }

    fn me() -> u32 {
        rustix::process::geteuid().as_raw()
    }

    #[test]
    fn a_peer_has_an_owner_only_while_it_is_open() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert_eq!(user(peer, local), Some(me()));
        client.shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(user(peer, local), None);
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn the_owner_is_that_of_the_far_end() {
        let mapped = "0000000000000000FFFF00000100007F";
        let table = format!(
            "0: 0100007F:1F90 0100007F:C000 01 0:0 00:0 0 1000 0 77 1\n\
             1: {mapped}:C000 {mapped}:1F90 01 0:0 00:0 0 1001 0 78 1\n"
        );
        let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
        assert_eq!(owner(&table, at(0xC000), at(8080)), Some(1001));
        assert_eq!(owner(&table, at(0xC001), at(8080)), None);
    }

    #[test]
    fn a_private_server_hangs_up_on_other_users() {
        let greets_me = |owner| {
            let table =
                SessionTable::<Empty>::open(&optgym_example::ExampleV0, &Options::new(), Permissions::ALL)
                    .unwrap();
            let server =
                Server::start_with(Arc::new(table), "0", Access { user: Some(owner), ..Access::default() })
                    .unwrap();
            let mut stream = TcpStream::connect(server.address()).unwrap();
            let asked = stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n");
            asked.and_then(|()| stream.read_exact(&mut [0])).is_ok()
        };
        assert!(greets_me(me()));
        assert!(!greets_me(me() + 1));
    }
}
