//! The certificate authorities that this host trusts, in PEM.
//!
//! Certificates are parsed and written anew, so a key that shares a file with one goes nowhere.

use std::path::{Path, PathBuf};
use std::{env, io};

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::files;

pub const MAX_FILE_BYTES: usize = 4 << 20;

const FILE_VARIABLE: &str = "SSL_CERT_FILE";
const FOLDERS_VARIABLE: &str = "SSL_CERT_DIR";

/// Where an administrator adds authorities on Debian, Red Hat, Arch and SUSE.
const ANCHOR_FOLDERS: [&str; 4] = [
    "/usr/local/share/ca-certificates",
    "/etc/pki/ca-trust/source/anchors",
    "/etc/ca-certificates/trust-source/anchors",
    "/etc/pki/trust/anchors",
];

/// What those systems compile from their own authorities and the added ones.
const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

type Certificates = Vec<CertificateDer<'static>>;

/// Those for this host's own connections, and so for the gateway's.
pub fn all_authorities() -> io::Result<Certificates> {
    Ok(chosen_authorities()?.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs))
}

/// Those that the variables put in place of the system's, if they are set. The TLS libraries would
/// read these files without bound.
pub fn chosen_authorities() -> io::Result<Option<Certificates>> {
    let is_chosen = chosen_file().is_some() || !chosen_folders().is_empty();
    is_chosen.then(|| read_chosen(|_| true)).transpose()
}

/// Those that an image cannot be expected to have. The system's store is large, so it is read only
/// to tell them from the public ones in a bundle of the user's own.
pub fn private_authorities() -> io::Result<Certificates> {
    let is_own = |path: &Path| {
        !SYSTEM_BUNDLES.iter().chain(&SYSTEM_FOLDERS).any(|system| path == Path::new(system))
    };
    let mut private = read_chosen(is_own)?;
    // Either variable may name what the other is for.
    private.extend(chosen_file().into_iter().filter(|it| is_own(it)).flat_map(read_folder));
    let files = chosen_folders().into_iter().filter(|it| is_own(it) && it.is_file());
    private.extend(files.flat_map(|file| read_file(&file).unwrap_or_default()));
    if !private.is_empty() {
        let bundle = SYSTEM_BUNDLES.into_iter().find(|bundle| Path::new(bundle).exists());
        let system = bundle.and_then(|it| read_file(it.as_ref()).ok()).unwrap_or_default();
        private.retain(|certificate| !system.contains(certificate));
    }
    // Debian's tool also looks into folders there, which is where packages put theirs.
    private.extend(entries(ANCHOR_FOLDERS[0]).flat_map(read_folder));
    private.extend(ANCHOR_FOLDERS.into_iter().flat_map(read_folder));
    Ok(private)
}

fn chosen_file() -> Option<PathBuf> {
    env::var_os(FILE_VARIABLE).map(Into::into)
}

fn chosen_folders() -> Vec<PathBuf> {
    let folders = env::var_os(FOLDERS_VARIABLE).unwrap_or_default();
    env::split_paths(&folders).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

fn read_chosen(is_wanted: impl Fn(&Path) -> bool) -> io::Result<Certificates> {
    let file = chosen_file().filter(|file| is_wanted(file));
    let mut chosen = file.map_or(Ok(Vec::new()), |file| read_file(&file)).map_err(|error| {
        io::Error::new(error.kind(), format!("{FILE_VARIABLE} cannot be used: {error}"))
    })?;
    chosen.extend(chosen_folders().iter().filter(|it| is_wanted(it)).flat_map(read_folder));
    Ok(distinct(chosen))
}

/// It fails only past the limit. What the host's own programs cannot read, it does not trust either.
fn read_file(path: &Path) -> io::Result<Certificates> {
    match files::read_at_most(path, MAX_FILE_BYTES) {
        Ok(pem) => Ok(CertificateDer::pem_reader_iter(&pem[..]).flatten().collect()),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error),
        Err(_) => Ok(Vec::new()),
    }
}

/// A file that is too large is passed over, like any other that holds no certificate.
fn read_folder(folder: impl AsRef<Path>) -> Certificates {
    let files = entries(folder).filter(|path| path.is_file());
    files.flat_map(|file| read_file(&file).unwrap_or_default()).collect()
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    folder.as_ref().read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn distinct(mut certificates: Certificates) -> Certificates {
    certificates.sort_unstable_by(|one, other| one.cmp(other));
    certificates.dedup();
    certificates
}

pub fn to_pem(certificates: Certificates) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    let encode =
        |der: &CertificateDer| pem::encode_config(&Pem::new("CERTIFICATE", der.to_vec()), config);
    distinct(certificates).iter().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_are_passed_on_and_each_once() {
        let made = rcgen::generate_simple_self_signed(["corp.test".into()]).unwrap();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let folder = tempfile::tempdir().unwrap();
        let mixed = format!("Ours\n{key}{certificate}{certificate}").replace('\n', "\r\n");
        std::fs::write(folder.path().join("mixed.pem"), mixed).unwrap();
        assert_eq!(to_pem(read_folder(folder.path())), certificate);
        assert_eq!(to_pem(read_file(&folder.path().join("mixed.pem")).unwrap()), certificate);
        assert_eq!(to_pem(read_file(&folder.path().join("absent")).unwrap()), "");
    }

    #[test]
    fn a_file_is_read_up_to_its_limit_and_past_a_damaged_section() {
        let certificate = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
        let damaged = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n";
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("padded.pem");
        let mut text = format!("{damaged}{certificate}").into_bytes();
        for (bytes, count) in [(4 << 20, Some(1)), ((4 << 20) + 1, None)] {
            text.resize(bytes, b' ');
            std::fs::write(&path, &text).unwrap();
            assert_eq!(read_file(&path).ok().map(|found| found.len()), count);
            assert_eq!(read_folder(&folder).len(), count.unwrap_or(0));
        }
    }
}
