//! The tests play both the guest and the upstream, byte for byte, on streams in memory.

mod broker;
mod forward;
mod grant;
mod hostile;
mod interception;
mod limits;
mod placeholder;
mod redaction;
mod semantic;
mod settings;
mod stage;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
