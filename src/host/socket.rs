//! Unix sockets at paths of any length, whose peers are not trusted to answer.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};

use crate::files;

/// Takes the place of an earlier socket.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    files::remove(path)?;
    let (_folder, address) = shorten(path)?;
    UnixListener::bind(address)
}

/// Nothing if nobody listens. It does not wait for a listener whose queue is full.
pub fn connect(path: &Path) -> io::Result<Option<UnixStream>> {
    let attempt = || -> io::Result<_> {
        let (_folder, address) = shorten(path)?;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(address)?)?;
        let socket = UnixStream::from(socket);
        socket.set_nonblocking(false).map(|()| socket)
    };
    use io::ErrorKind::{ConnectionRefused, NotFound};
    match attempt() {
        Err(error) if matches!(error.kind(), ConnectionRefused | NotFound) => Ok(None),
        connected => connected.map(Some),
    }
}

/// An address that fits, for as long as the folder is open.
fn shorten(path: &Path) -> io::Result<(File, PathBuf)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = files::open(folder)?;
    let address = files::path_through(&folder).join(name);
    Ok((folder, address))
}

/// Reads fail with `WouldBlock` from `deadline` on, however slowly the peer trickles.
#[derive(Debug)]
pub struct Until<'a> {
    pub socket: &'a UnixStream,
    pub deadline: Instant,
}

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now()).filter(|it| !it.is_zero());
        self.socket.set_read_timeout(Some(left.ok_or(io::ErrorKind::WouldBlock)?))?;
        self.socket.read(buffer)
    }
}
