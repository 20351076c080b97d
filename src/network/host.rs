//! How this host finds names and reaches the network. It is read anew for each start.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};

use microagent_gateway::plan::{HostNetwork, Proxies};
use microagent_gateway::policy::host_name;
use microagent_wire::network::DNS_PORT;
use resolv_conf::{Config, ScopedIp};

use super::Network;
use crate::host::ambient;

/// All but the authorities, which cost more and are seldom needed.
pub fn survey(network: &Network) -> io::Result<HostNetwork> {
    let (mut resolvers, search) = resolver_settings(&read_if_present("/etc/resolv.conf")?);
    if !network.dns.is_empty() {
        resolvers = network.dns.iter().map(|server| server.0).collect();
    }
    Ok(HostNetwork {
        resolvers,
        search,
        pinned: network.hosts.iter().map(|entry| (entry.name.clone(), entry.ip)).collect(),
        hosts: host_table(&read_if_present("/etc/hosts")?),
        proxies: proxies(),
        authorities: String::new(),
    })
}

pub fn proxies() -> Proxies {
    Proxies {
        http: variable("HTTP_PROXY"),
        https: variable("HTTPS_PROXY"),
        all: variable("ALL_PROXY"),
        exempt: variable("NO_PROXY"),
    }
}

pub fn has_tls_proxy(proxies: &Proxies) -> bool {
    let urls = [&proxies.http, &proxies.https, &proxies.all];
    urls.iter().any(|url| url.trim().to_ascii_lowercase().starts_with("https://"))
}

/// In the order in which a pull tries the two spellings.
fn variable(name: &str) -> String {
    let value = ambient::variable(name).or_else(|| ambient::variable(&name.to_ascii_lowercase()));
    value.unwrap_or_default().to_string_lossy().into()
}

fn read_if_present(path: &str) -> io::Result<String> {
    match fs_err::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).trim_start_matches('\u{feff}').into()),
    }
}

/// As the C library does, it passes over lines that it cannot read and falls back on loopback.
fn resolver_settings(resolv_conf: &str) -> (Vec<SocketAddr>, Vec<String>) {
    let (config, _) = Config::parse_with_errors(resolv_conf.as_bytes());
    let mut resolvers: Vec<_> = config.nameservers.iter().map(resolver_at).collect();
    if resolvers.is_empty() {
        resolvers.push((Ipv4Addr::LOCALHOST, DNS_PORT).into());
    }
    (resolvers, config.get_last_search_or_domain().filter_map(|it| host_name(it)).collect())
}

fn resolver_at(address: &ScopedIp) -> SocketAddr {
    match address {
        ScopedIp::V4(ip) => (*ip, DNS_PORT).into(),
        ScopedIp::V6(ip, zone) => {
            let index = |zone: &str| zone.parse().ok().or(nix::net::if_::if_nametoindex(zone).ok());
            SocketAddrV6::new(*ip, DNS_PORT, 0, zone.as_deref().and_then(index).unwrap_or(0)).into()
        }
    }
}

fn host_table(hosts: &str) -> Vec<(String, IpAddr)> {
    let entries = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address: IpAddr = words.next()?.parse().ok()?;
        Some(words.filter_map(host_name).map(move |name| (name, address)))
    });
    entries.flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolvers_are_read_past_what_cannot_be() {
        let text = "# ours\r\nnameserver 192.0.2.1\r\nnameserver nonsense\noptions novel\n\
            nameserver fe80::1%lo\ndomain old.test\nsearch Corp.Test. . lab.test\n";
        let (resolvers, search) = resolver_settings(text);
        assert_eq!(resolvers, ["192.0.2.1:53", "[fe80::1%1]:53"].map(|it| it.parse().unwrap()));
        assert_eq!(search, ["corp.test", "lab.test"]);
        assert_eq!(resolver_settings("").0, ["127.0.0.1:53".parse().unwrap()]);
    }

    #[test]
    fn each_alias_of_a_host_is_an_entry() {
        let table = host_table("192.0.2.1\tDB db.test # old\r\n\n#::1 gone\nbad line\n::1 six");
        let shown: Vec<_> = table.iter().map(|(name, ip)| format!("{name} {ip}")).collect();
        assert_eq!(shown, ["db 192.0.2.1", "db.test 192.0.2.1", "six ::1"]);
    }
}
