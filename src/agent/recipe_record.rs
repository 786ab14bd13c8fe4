//! A pod's recipe as the agent knows it: its file, and a copy that outlasts a full disk or the file's removal.

use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use anyhow::Result;

use super::pod_dir::PodDir;
use super::recipe::Recipe;

/// A file's inode, length and time, which tell whether it has to be read again.
type Stamp = (u64, u64, SystemTime);

#[derive(Default)]
pub struct RecipeRecord {
    last: Option<Recipe>,
    /// Of the file that `last` was read from, or is to replace.
    stamp: Option<Stamp>,
    is_unsaved: bool,
}

impl RecipeRecord {
    pub fn last(&self) -> Option<&Recipe> {
        self.last.as_ref()
    }

    /// `None` if there is no file.
    pub fn read(&mut self, dir: &PodDir) -> Result<Option<Recipe>> {
        let found = dir.recipe_file().metadata().ok();
        let stamp = found.and_then(|found| Some((found.ino(), found.len(), found.modified().ok()?)));
        if stamp.is_none() || stamp != self.stamp {
            let Some(recipe) = dir.read_recipe()? else { return Ok(None) };
            *self = Self { last: Some(recipe), stamp, is_unsaved: false };
        } else if self.is_unsaved {
            self.save(dir).ok();
        }
        Ok(self.last.clone())
    }

    /// The new recipe counts from now on. If it cannot be written, each `read` tries again.
    pub fn replace(&mut self, dir: &PodDir, recipe: Recipe) -> Result<()> {
        self.last = Some(recipe);
        self.is_unsaved = true;
        self.save(dir)
    }

    fn save(&mut self, dir: &PodDir) -> Result<()> {
        let Some(recipe) = &self.last else { return Ok(()) };
        dir.write_recipe(recipe)?;
        self.is_unsaved = false;
        Ok(())
    }
}
