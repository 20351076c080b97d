use std::str::FromStr;
use std::{fmt, io};

use microagent_cache::Cache;
use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_LENGTH: usize = 63;

/// For text that is not [well formed](is_well_formed).
pub(crate) const REMEDY: &str =
    "use up to 63 letters, digits, dots, dashes and underscores, beginning with a letter or digit";

const RESERVED: [&str; 10] = [
    "build",
    "host-workers",
    "images",
    "kernels",
    "local",
    "models",
    "oci",
    "runners",
    "volumes",
    "workspaces",
];

/// The name of a workspace, a volume or an output, which is safe as a file name, a host name and terminal text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// A name for a workspace that lasts for one command.
    pub fn generate() -> Self {
        Self::generate_after("run")
    }

    pub(crate) fn generate_after(prefix: &'static str) -> Self {
        // The end of the identifier is random; its beginning is the time.
        Self(format!("{prefix}-{}", &uuid::Uuid::now_v7().simple().to_string()[24..]))
    }

    /// The entries of `store`, in order, without what someone else has put there.
    pub(crate) fn all_in(store: &Cache) -> io::Result<impl Iterator<Item = Self> + use<>> {
        Ok(store.keys()?.into_iter().flat_map(Self::try_from))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Only a workspace may not have a reserved name; `build` is a natural one for an output.
    pub(crate) fn check_unreserved(&self) -> Result<(), Error> {
        if RESERVED.contains(&self.as_str()) {
            return Err(Error::ReservedName(self.0.clone()));
        }
        Ok(())
    }
}

pub(crate) fn is_well_formed(text: &str) -> bool {
    text.len() <= MAX_LENGTH
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        if is_well_formed(&text) { Ok(Self(text)) } else { Err(Error::InvalidName(text)) }
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_names_pass() {
        for good in ["a", "A.b_c-9", &"x".repeat(63), Name::generate().as_str()] {
            assert!(good.parse::<Name>().is_ok(), "{good}");
        }
        for bad in ["", "..", ".a", "-a", "a/b", "a b", "a\n", "é", &"x".repeat(64)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }
}
