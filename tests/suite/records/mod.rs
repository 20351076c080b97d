//! The records stay true through crashes, full disks and floods.

mod crashes;
mod disks;
mod endings;
mod floods;
mod model;
mod reconciliation;

fn seed() -> u64 {
    let seed = std::env::var("MICROAGENT_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("MICROAGENT_TEST_SEED={seed}");
    seed
}
