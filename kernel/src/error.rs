use std::io;
use std::path::PathBuf;

use microagent_cache::Digest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no kernel at `{0}`")]
    NoSuchFile(PathBuf),
    #[error("`{0}` is not a regular file")]
    NotAFile(PathBuf),
    #[error("the kernel's file is larger than the limit of {} MiB", crate::MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("the kernel's package holds more than the limit of {} MiB", crate::MAX_FILE_BYTES >> 20)]
    PackageTooLarge,
    #[error("{0} unpacks to more than the limit of {limit} MiB", limit = crate::MAX_UNPACKED_BYTES >> 20)]
    UnpacksTooFar(String),
    #[error("the kernel's modules take more than the limit of {} MiB", crate::MAX_UNPACKED_BYTES >> 20)]
    ModulesTooLarge,
    #[error("the file is not a kernel; give an x86-64 bzImage, a PVH ELF or a kernel's .deb")]
    NotAKernel,
    #[error("the kernel is not built for x86-64")]
    WrongArchitecture,
    #[error("the ELF kernel has no PVH entry; build it with CONFIG_PVH=y, or give its bzImage")]
    NoPvhEntry,
    #[error("the kernel image is cut short")]
    Truncated,
    #[error("the kernel image does not state its release")]
    NoRelease,
    #[error("cannot unpack {what}")]
    Decompress { what: String, source: io::Error },
    #[error("cannot parse {what}")]
    Elf { what: String, source: elf::ParseError },
    #[error("the package holds {0} kernel images, not one")]
    ImageCount(usize),
    #[error(
        "kernel {release} needs the module {module}, which is neither built in nor found; \
         install its modules under /lib/modules/{release}, or choose another kernel"
    )]
    MissingModule { module: String, release: String },
    #[error("the module {0} depends on itself")]
    ModuleCycle(String),
    #[error("the kernel needs more than {} modules", crate::modules::MAX_MODULES)]
    TooManyModules,
    #[error("apt lists no package linux-image-*{flavour}; run `sudo apt-get update`")]
    NoPackage { flavour: &'static str },
    #[error("apt cannot download {package} ({reason}); run `sudo apt-get update` and try again")]
    PackageDownload { package: String, reason: String },
    #[error("cannot unpack the kernel's package: {0}")]
    BadPackage(String),
    #[error(
        "found no readable image of the running kernel, {0}; \
         run `microagent kernel install --from FILE`"
    )]
    NoHostKernel(String),
    #[error("a kernel from a URL needs its digest; add --sha256")]
    DigestRequired,
    #[error("the kernel's digest is {actual}, not {expected}")]
    DigestMismatch { expected: Digest, actual: Digest },
    #[error("cannot download {url}: {reason}")]
    Download { url: String, reason: String },
    #[error("cannot run `{program}`; check that it is installed")]
    Spawn { program: String, source: io::Error },
    #[error("`{program}` failed: {reason}")]
    Tool { program: &'static str, reason: String },
    #[error("the stored kernel is damaged at `{0}`; run `microagent kernel install`")]
    Damaged(PathBuf),
    #[error(
        "kernel {0} was stored without a driver that this version needs; \
         run `microagent kernel install`, with --from or --url if you had chosen it"
    )]
    Outdated(String),
    #[error(
        "`{path}` has format {version}, which this version cannot read; \
         run `microagent kernel install`"
    )]
    UnknownFormat { path: PathBuf, version: u32 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    Unsupported,
    Invalid,
    Io(io::ErrorKind),
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoSuchFile(_)
            | Self::MissingModule { .. }
            | Self::NoPackage { .. }
            | Self::NoHostKernel(_) => ErrorKind::NotFound,
            Self::WrongArchitecture
            | Self::NoPvhEntry
            | Self::Outdated(_)
            | Self::UnknownFormat { .. } => ErrorKind::Unsupported,
            Self::NotAFile(_)
            | Self::TooLarge
            | Self::PackageTooLarge
            | Self::UnpacksTooFar(_)
            | Self::ModulesTooLarge
            | Self::NotAKernel
            | Self::Truncated
            | Self::NoRelease
            | Self::Decompress { .. }
            | Self::Elf { .. }
            | Self::ImageCount(_)
            | Self::ModuleCycle(_)
            | Self::TooManyModules
            | Self::BadPackage(_)
            | Self::DigestRequired
            | Self::DigestMismatch { .. }
            | Self::Damaged(_) => ErrorKind::Invalid,
            Self::PackageDownload { .. } | Self::Download { .. } | Self::Tool { .. } => {
                ErrorKind::Io(io::ErrorKind::Other)
            }
            Self::Spawn { source, .. } | Self::Io(source) => ErrorKind::Io(source.kind()),
        }
    }
}
