//! The way from this process to a judge: direct, or through the host's proxy.

use std::net::ToSocketAddrs;
use std::{io, slice, thread};

use microagent_gateway::plan::HostNetwork;
use microagent_gateway::{Host, HostProxies};
use microagent_governor::judge::{Dial, Io};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use crate::network::{host, trust};

pub struct FromThisHost;

impl Dial for FromThisHost {
    async fn dial(&self, name: &str, port: u16, is_tls: bool) -> io::Result<Box<dyn Io>> {
        let judge = Host::parse(name).ok_or(io::ErrorKind::InvalidInput)?;
        let mut network = HostNetwork { proxies: host::proxies(), ..HostNetwork::default() };
        if host::has_tls_proxy(&network.proxies) {
            network.authorities = trust::to_pem(trust::all_authorities()?);
        }
        let proxies = HostProxies::new(&network);
        let Some(proxy) = proxies.pick(slice::from_ref(&judge), port, Some(is_tls)) else {
            return Ok(Box::new(connect(&judge, port).await?));
        };
        let (proxy_host, proxy_port) = proxy.location()?;
        let mut stream = proxy.greet(connect(proxy_host, proxy_port).await?).await?;
        proxy.tunnel(&mut stream, &judge.authority(port)).await?;
        Ok(stream)
    }

    /// With none the handshake fails, and `doctor` says why there are none.
    fn authorities(&self) -> String {
        trust::to_pem(trust::all_authorities().unwrap_or_default())
    }
}

async fn connect(host: &Host, port: u16) -> io::Result<TcpStream> {
    let authority = host.authority(port);
    let addresses = aside(move || authority.to_socket_addrs()).await??;
    let stream = TcpStream::connect(addresses.as_slice()).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// A runtime waits for its own blocking threads when it ends, so work there could outlast a deadline.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    receiver.await.map_err(io::Error::other)
}
