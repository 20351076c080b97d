//! Pulls from registries. Nothing here is set up until an image is missing.

mod access;
mod auth_file;
mod client;
mod credentials;
mod error;
mod repository;
mod session;
mod transport;

use microagent_image::RegistryHost;

pub(crate) use self::access::RegistryAccess;
use self::auth_file::AuthFile;
pub use self::auth_file::Login;
pub(crate) use self::client::{Roots, client_builder, is_from_tls, read_certificates};
use self::credentials::Credential;
pub use self::credentials::Password;
pub use self::error::RegistryError;
pub(crate) use self::repository::Repository;
use self::session::Session;
pub(crate) use self::transport::{Transport, may_follow};
use crate::host::ambient;
use crate::{Microagent, Result};

impl Microagent {
    /// Stores a password, unless the registry refuses it.
    pub fn login(
        &self,
        registry: &RegistryHost,
        username: &str,
        password: &Password,
    ) -> Result<Login> {
        if username.is_empty() || username.contains(|it: char| it == ':' || it.is_control()) {
            return Err(RegistryError::InvalidUsername.into());
        }
        let credential = Credential::Password(username.into(), password.clone());
        Session::open(self, registry, None)?.check(credential)?;
        AuthFile::of(self).store(registry, username, password)
    }

    /// Returns whether a password was stored.
    pub fn logout(&self, registry: &RegistryHost) -> Result<bool> {
        AuthFile::of(self).forget(registry)
    }

    /// The entries of the auth file, without their secrets.
    pub fn logins(&self) -> Result<Vec<Login>> {
        AuthFile::of(self).logins()
    }
}

/// Where logins may be kept, apart from the state folder.
pub(crate) fn login_stores() -> impl Iterator<Item = std::path::PathBuf> {
    docker_folder().into_iter().chain(ambient::variable("REGISTRY_AUTH_FILE").map(Into::into))
}

fn docker_folder() -> Option<std::path::PathBuf> {
    ambient::variable("DOCKER_CONFIG")
        .map(Into::into)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")))
}
