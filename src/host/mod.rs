//! What this host offers: a hypervisor, processes, and room for so many workspaces.

pub mod account;
pub mod ambient;
pub mod cgroup;
pub mod hypervisor;
pub mod launch;
pub mod process;
pub mod slots;
pub mod socket;
pub mod stats;
pub mod watch;
