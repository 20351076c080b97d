//! Removes images, but never one that a workspace uses or is being made from.

use microagent_image::ImageName;
use serde::Serialize;

use super::CatalogError;
use crate::{Digest, Error, Microagent, Name, Result};

/// Whether a name protects an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    SpareNamed,
    Purge,
}

impl Reach {
    pub(crate) fn purging(purge: bool) -> Self {
        if purge { Self::Purge } else { Self::SpareNamed }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RemovedImages {
    pub untagged: Vec<ImageName>,
    pub deleted: Vec<Digest>,
}

impl Microagent {
    /// Removes names, and each image that loses its last. A refusal changes nothing.
    pub fn delete_images(&self, targets: &[ImageName], reach: Reach) -> Result<RemovedImages> {
        let _alone = self.images().hold_alone()?;
        self.remove_images(self.plan_image_deletion(targets, reach)?)
    }

    /// Removes the images that no workspace uses.
    pub fn prune_images(&self, reach: Reach) -> Result<RemovedImages> {
        let _alone = self.images().hold_alone()?;
        self.remove_images(self.plan_image_pruning(reach)?)
    }

    pub(crate) fn plan_image_deletion(
        &self,
        targets: &[ImageName],
        reach: Reach,
    ) -> Result<RemovedImages> {
        let digests: Vec<_> =
            targets.iter().map(|name| self.require_image(name)).collect::<Result<_>>()?;
        let is_purged = |digest: &Digest| {
            targets.iter().zip(&digests).any(|(name, target)| {
                target == digest && (reach == Reach::Purge || name.digest_prefix().is_some())
            })
        };
        let (untagged, kept): (Vec<_>, Vec<_>) = self
            .image_names()?
            .into_iter()
            .partition(|(name, digest)| targets.contains(name) || is_purged(digest));
        let uses = self.certain_image_uses()?;
        let mut deleted = Vec::new();
        for (name, &digest) in targets.iter().zip(&digests) {
            if deleted.contains(&digest) || kept.iter().any(|it| it.1 == digest) {
                continue;
            }
            if let Some((workspace, _)) = uses.iter().find(|it| it.1 == digest) {
                let (image, workspace) = (name.clone(), workspace.clone());
                return Err(CatalogError::InUse { image, workspace }.into());
            }
            deleted.push(digest);
        }
        Ok(RemovedImages { untagged: untagged.into_iter().map(|it| it.0).collect(), deleted })
    }

    pub(crate) fn plan_image_pruning(&self, reach: Reach) -> Result<RemovedImages> {
        let (names, uses) = (self.image_names()?, self.certain_image_uses()?);
        let is_spared = |digest: &Digest| {
            uses.iter().any(|it| it.1 == *digest)
                || reach == Reach::SpareNamed && names.values().any(|it| it == digest)
        };
        let mut deleted = self.images().digests()?;
        deleted.retain(|digest| !is_spared(digest));
        let untagged = names.iter().filter(|it| !is_spared(it.1)).map(|it| it.0.clone()).collect();
        Ok(RemovedImages { untagged, deleted })
    }

    /// Names go first, so that an interruption leaves none without its image.
    fn remove_images(&self, plan: RemovedImages) -> Result<RemovedImages> {
        self.change_image_names(|names| names.retain(|name, _| !plan.untagged.contains(name)))?;
        plan.deleted.iter().try_for_each(|digest| self.images().discard(digest))?;
        Ok(plan)
    }

    /// Each workspace's image.
    pub(super) fn image_uses(&self) -> Result<Vec<Result<(Name, Digest), CatalogError>>> {
        let names = Name::all_in(&self.workspaces())?;
        let image_of = |name: Name| match self.workspace(&name).and_then(|it| it.manifest()) {
            Ok(manifest) => Some(Ok((name, manifest.image_digest))),
            Err(Error::NoSuchWorkspace(_)) => None,
            Err(error) => {
                Some(Err(CatalogError::UnknownUse { workspace: name, source: error.into() }))
            }
        };
        Ok(names.filter_map(image_of).collect())
    }

    fn certain_image_uses(&self) -> Result<Vec<(Name, Digest)>> {
        Ok(self.image_uses()?.into_iter().collect::<Result<_, _>>()?)
    }
}
