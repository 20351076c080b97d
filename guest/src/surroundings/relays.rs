//! Listens in the guest for the gateway's services, and passes each connection on.

use std::fs::{self, Permissions};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use microagent_wire::Relay;
use microagent_wire::network::GATEWAY_V4;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{SockFlag, accept4};

use super::splice::Splice;
use crate::account::Account;
use crate::covers;
use crate::error::{Attempt, Result};
use crate::system::set_nonblocking;

/// Further clients wait in their listener's backlog.
const MAX_CONNECTIONS: usize = 256;

#[derive(Debug, Default)]
pub struct Relays {
    listeners: Vec<Listener>,
    connections: Vec<Splice>,
}

#[derive(Debug)]
struct Listener {
    socket: OwnedFd,
    path: Option<PathBuf>,
    service: SocketAddrV4,
}

impl Relays {
    pub fn open(relays: &[Relay], user: Option<&str>) -> Result<Self> {
        let listeners = relays.iter().map(|relay| Listener::open(relay, user));
        Ok(Self { listeners: listeners.collect::<Result<_>>()?, connections: Vec::new() })
    }

    pub fn close(self) {
        self.connections.iter().for_each(Splice::abort);
        let paths = self.listeners.into_iter().filter_map(|listener| listener.path);
        paths.for_each(|path| drop(fs::remove_file(path)));
    }

    /// Gives a turn to each connection and listener that is ready.
    pub fn pump(&mut self) -> Result<()> {
        if self.listeners.is_empty() {
            return Ok(());
        }
        let mut interests: Vec<_> = self.interests().collect();
        poll(&mut interests, PollTimeout::ZERO).to("watch the relays")?;
        let ready: Vec<_> =
            interests.iter().map(|interest| interest.any() != Some(false)).collect();
        let mut ready = &ready[..];
        self.connections.retain_mut(|splice| {
            let its_own = ready.split_off(..splice.interests().count()).unwrap_or_default();
            !its_own.contains(&true) || splice.advance()
        });
        for (listener, _) in self.listeners.iter().zip(ready).filter(|(_, is_ready)| **is_ready) {
            if self.connections.len() < MAX_CONNECTIONS {
                self.connections.extend(listener.accept());
            }
        }
        Ok(())
    }

    /// Those of the connections come first.
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let listeners = self.listeners.iter().filter(|_| self.connections.len() < MAX_CONNECTIONS);
        let listeners = listeners.map(|it| PollFd::new(it.socket.as_fd(), PollFlags::POLLIN));
        self.connections.iter().flat_map(Splice::interests).chain(listeners)
    }
}

impl Listener {
    fn open(relay: &Relay, user: Option<&str>) -> Result<Self> {
        let (socket, path, port) = match relay {
            Relay::Loopback(port) => {
                let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
                (socket.to(format_args!("listen on port {port}"))?.into(), None, port)
            }
            Relay::Socket { path, port } => {
                let socket = listen_for(&Account::look_up(user)?, path.as_ref());
                (socket.to(format_args!("listen at {path}"))?, Some(path.into()), port)
            }
        };
        set_nonblocking(&socket)?;
        Ok(Self { socket, path, service: SocketAddrV4::new(GATEWAY_V4, *port) })
    }

    fn accept(&self) -> Option<Splice> {
        let client =
            accept4(&self.socket, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC).ok()?;
        Splice::open(client, self.service)
    }
}

/// The name lies on the workspace's disk, but no copy or image can hold a socket.
fn listen_for(owner: &Account, path: &Path) -> io::Result<OwnedFd> {
    path.parent().map_or(Ok(()), covers::make_folder)?;
    // An earlier run left it.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    chown(path, Some(owner.uid.into()), Some(owner.gid.into()))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener.into())
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    fn pump_until(relays: &mut Relays, connections: usize) {
        while relays.connections.len() != connections {
            poll(&mut relays.interests().collect::<Vec<_>>(), PollTimeout::NONE).unwrap();
            relays.pump().unwrap();
        }
    }

    #[test]
    fn a_client_past_256_waits_until_another_leaves() {
        let [front, service] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [entrance, behind] = [&front, &service]
            .map(|it| SocketAddrV4::new(Ipv4Addr::LOCALHOST, it.local_addr().unwrap().port()));
        let listener = Listener { socket: front.into(), path: None, service: behind };
        let mut relays = Relays { listeners: vec![listener], connections: Vec::new() };
        let mut clients = Vec::new();
        for count in 1..=256 {
            clients.push(TcpStream::connect(entrance).unwrap());
            pump_until(&mut relays, count);
            // The service hangs up, and the client's half keeps the connection.
            service.accept().unwrap();
        }

        let _waiting = TcpStream::connect(entrance).unwrap();
        let arrival = PollFd::new(relays.listeners[0].socket.as_fd(), PollFlags::POLLIN);
        poll(&mut [arrival], PollTimeout::NONE).unwrap();
        relays.pump().unwrap();
        assert_eq!(relays.connections.len(), 256);

        clients.pop();
        pump_until(&mut relays, 255);
        pump_until(&mut relays, 256);
        service.accept().unwrap();
    }
}
