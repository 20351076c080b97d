//! The jailed process, which is the only one to parse a guest's disk.

mod diff;
mod doubts;
mod export;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod overlay;
mod walk;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use microagent_jailer::{Reader, Support, confine_reader, parcel};
use microagent_journal::describe;

use self::overlay::Overlay;
use self::walk::{Stop, Walk};
use crate::protocol::{Plan, Query, Reply};
use crate::{Disks, Refusal};

const MEMORY_BYTES: u64 = 1 << 30;

/// Takes a plan from the socket on standard input, and answers on standard output. This process
/// must have one thread, and can do nothing but exit afterwards.
pub fn main() -> io::Result<()> {
    let plan: Plan = parcel::receive(&UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?))?;
    let mut out = BufWriter::new(Unbuffered);
    let last = match confine(&plan).map_err(Stop::from).and_then(|()| answer(plan, &mut out)) {
        Ok(()) => Reply::Done,
        Err(Stop::Refused(refusal)) => Reply::Refused(refusal),
        Err(Stop::Output(error)) => return Err(error),
    };
    send(&last, &mut out).and_then(|()| out.flush())
}

/// Standard output, without a search for the end of each line.
struct Unbuffered;

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn confine(plan: &Plan) -> Result<(), Refusal> {
    let Disks { written, image } = &plan.disks;
    let disks: Vec<_> = [written].into_iter().chain(image).map(File::as_fd).collect();
    let reader =
        Reader { disks: &disks, memory_bytes: MEMORY_BYTES, cpu_seconds: plan.cpu_seconds };
    confine_reader(Support::probe(), reader).map_err(|error| Refusal::Unconfined(describe(&error)))
}

fn answer(plan: Plan, out: &mut dyn Write) -> Result<(), Stop> {
    let overlay = Overlay::open(plan.disks)?;
    let (path, place) = overlay.resolve(&plan.path, plan.query == Query::Content)?;
    let mut walk = Walk::new(&overlay, path, out);
    for why in overlay.doubts() {
        walk.damage_at(b"/", why)?;
    }
    match plan.query {
        Query::Diff => diff::diff(walk, &place),
        _ if place.current().is_none() => Err(Refusal::NotFound(walk.path()).into()),
        Query::List => export::list(walk, &place),
        Query::Content => export::content(walk, &place),
        Query::Tree => export::tree(walk, &place, plan.capacity),
    }
}

fn send(reply: &Reply, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&microagent_wire::encode(reply).map_err(io::Error::other)?)
}
