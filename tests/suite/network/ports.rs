//! Published ports, and the network of a machine that continues a snapshot.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{Guest, Records};
use crate::support::{BUSYBOX, Host, World};

fn page_at(address: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    Ok(response.rsplit("\r\n").next().unwrap().into())
}

#[test]
fn essential_ports_and_egress_work_before_and_after_a_snapshot() {
    let world = World::new();
    let host = world.host();
    world.http((World::PUBLIC_V4, 80), |_, reply| reply.ok("outside"));
    world.dns.set("www.test", &[World::PUBLIC_V4]);
    let guest =
        Guest::start(&host, "w", BUSYBOX, &format!("-p 8080:80 -p {}:8081:80", World::OWN_V4));
    let fetch = "wget -qO- http://www.test/";
    assert_eq!(guest.sh(&format!("mkdir /www; echo inside >/www/index.html; {fetch}")), "outside");
    guest.sh("httpd -h /www");
    assert_eq!(page_at("127.0.0.1:8080").unwrap(), "inside\n");
    assert_eq!(page_at(&format!("{}:8081", World::OWN_V4)).unwrap(), "inside\n");
    assert!(page_at(&format!("{}:8080", World::OWN_V4)).is_err());

    host.ok(&["snapshot", "create", "w", "--tag", "up"]);
    host.ok(&["create", "fork", "--from-snapshot", "w:up", "-p", "9090:80"]);
    host.ok(&["start", "fork"]);
    assert_eq!(page_at("127.0.0.1:9090").unwrap(), "inside\n");
    assert_eq!(Guest { host: &host, name: "fork" }.sh(fetch), "outside");
    Records::of(&host, "fork").find("egress_allow", json!({ "host": "www.test" }));

    assert_eq!(guest.sh(fetch), "outside");
    guest.finish().find("egress_inbound_close", json!({ "bytes_in": 18 }));
    assert!(page_at("127.0.0.1:8080").is_err());
    host.ok(&["start", "w", "--from-snapshot", "up"]);
    assert_eq!(page_at("127.0.0.1:8080").unwrap(), "inside\n");
    assert_eq!(Guest { host: &host, name: "w" }.sh(fetch), "outside");
}

#[test]
fn a_port_that_is_taken_stops_a_start_before_anything_is_recorded() {
    let host = Host::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    host.ok(&["create", "w", "--image", BUSYBOX, "-p", &format!("{address}:80")]);
    let before = host.journal("w");
    host.run(&["--json", "start", "w"]).refused("conflict", &address);
    assert_eq!(host.journal("w"), before);

    assert_eq!(host.json(&["clone", "w", "bare"])["network"]["portForwards"], json!(null));
    let clone = host.json(&["clone", "w", "own", "-p", "81:80"]);
    assert_eq!(
        clone["network"]["portForwards"],
        json!([{ "protocol": "tcp", "host": "127.0.0.1", "hostPort": 81, "guestPort": 80 }])
    );
}
