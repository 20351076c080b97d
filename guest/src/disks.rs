//! A template has no disks, so the block driver must not look at its devices before a job begins,
//! unless the machine will announce them. Binding the two that every job has is then done once.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use microagent_wire::{DISKS_ANNOUNCED, FIRST_VOLUME_SLOT};

use crate::error::{Attempt, Result};

const BUS: &str = "/sys/bus/virtio";
const BLOCK_DEVICE_ID: &str = "0x0002";
const ANNOUNCEMENT_PATIENCE: Duration = Duration::from_secs(60);
const ANNOUNCEMENT_RECHECK: Duration = Duration::from_micros(200);

/// Keeps a driver that is loaded later from taking its devices. The bus can be a module too, and
/// until that is loaded no driver can be.
pub fn hold_back_drivers() -> Result<()> {
    match fs::write(Path::new(BUS).join("drivers_autoprobe"), "0") {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        held => held.to("hold back virtio drivers"),
    }
}

/// Binds every virtio device but the disks that have to wait.
pub fn bind_devices() -> Result<()> {
    let devices = Device::all().to("list virtio devices")?;
    let (disks, others): (Vec<_>, Vec<_>) = devices.into_iter().partition(Device::is_disk);
    let early = early_slots();
    for device in others.iter().chain(disks.iter().take(early)) {
        device.bind().to(format_args!("start {}", device.name))?;
    }
    // A kernel that has its drivers built in bound them before init ran.
    for disk in disks.iter().skip(early).filter(|disk| disk.path().join("driver").exists()) {
        fs::write(disk.path().join("driver/unbind"), &disk.name).to("release a disk")?;
    }
    Ok(())
}

fn early_slots() -> usize {
    if std::env::var_os(DISKS_ANNOUNCED).is_some() { FIRST_VOLUME_SLOT } else { 0 }
}

/// The machine's disk slots, in order.
#[derive(Debug)]
pub struct Slots(Vec<Device>);

impl Slots {
    pub fn find() -> Result<Self> {
        let devices = Device::all().to("list virtio devices")?;
        Ok(Self(devices.into_iter().filter(Device::is_disk).collect()))
    }

    /// Binds the block driver to the disk in `slot`, and returns its device node.
    pub fn attach(&self, slot: usize) -> Result<PathBuf> {
        let attach = || -> io::Result<PathBuf> {
            let device = self.0.get(slot).ok_or(io::ErrorKind::NotFound)?;
            device.bind()?;
            let node = fs::read_dir(device.path().join("block"))?.next();
            let node = node.ok_or(io::ErrorKind::NotFound)??;
            // A worker of the kernel's takes in the announcement, and signals nobody.
            let began = Instant::now();
            while slot < early_slots() && fs::read(node.path().join("size"))? == b"0\n" {
                if began.elapsed() > ANNOUNCEMENT_PATIENCE {
                    return Err(io::Error::other("it is empty"));
                }
                std::thread::sleep(ANNOUNCEMENT_RECHECK);
            }
            Ok(Path::new("/dev").join(node.file_name()))
        };
        attach().to(format_args!("attach disk {slot}"))
    }
}

#[derive(Debug)]
struct Device {
    name: String,
}

impl Device {
    /// In the order of their numbers: `virtio2` before `virtio10`.
    fn all() -> io::Result<Vec<Self>> {
        let mut devices = fs::read_dir(Path::new(BUS).join("devices"))?
            .map(|entry| Ok(Self { name: entry?.file_name().to_string_lossy().into_owned() }))
            .collect::<io::Result<Vec<_>>>()?;
        devices.sort_by_key(|device| (device.name.len(), device.name.clone()));
        Ok(devices)
    }

    fn path(&self) -> PathBuf {
        Path::new(BUS).join("devices").join(&self.name)
    }

    fn is_disk(&self) -> bool {
        fs::read_to_string(self.path().join("device")).is_ok_and(|id| id.trim() == BLOCK_DEVICE_ID)
    }

    fn bind(&self) -> io::Result<()> {
        fs::write(Path::new(BUS).join("drivers_probe"), &self.name)
    }
}
