//! The kernel that the distribution's release shipped with, which can be older than the default.

use crate::support::{Host, fixtures};

#[test]
fn essential_the_stock_kernel_runs_from_a_template_with_every_device() {
    let kernel = fixtures().join("stock-kernel/boot/vmlinuz");
    let host = Host::sharing(&["images"]).with_variable("KERNEL", kernel.to_str().unwrap());
    let script = r#"set -e
        microagent volume create data --size-mib 16 >/dev/null
        microagent run --kernel "$KERNEL" --cpus 1 --memory 256 -v data:/data builtin:busybox sh -ec '
            echo root >/a; echo volume >/data/b; sync; cat /a /data/b
            cat /sys/class/net/eth0/carrier /sys/class/misc/hw_random/rng_current'"#;
    assert_eq!(host.bash(script).ok(), "root\nvolume\n1\nvirtio_rng.0\n");
}
