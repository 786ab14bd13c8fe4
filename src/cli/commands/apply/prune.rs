//! `--prune`: finding the objects that a selector matches and the files no longer name.

use std::collections::BTreeSet;

use anyhow::ensure;

use super::definition::Definition;
use super::deletion::{Deletion, Identity};
use crate::cli::kinds::FileKind;
use crate::cli::output::Verbatim;
use crate::client::{Client, Query};
use crate::model::{Labels, Selector};

// Neither has a variable, so that nothing is deleted because of what a shell has exported.
#[derive(Default, clap::Args)]
pub struct Prune {
    /// Once the releases have succeeded, delete what matches --selector and is not in the files
    #[arg(long, requires = "selector")]
    prune: bool,
    /// The labels of the objects that these files look after, as in 'team=shop,env=staging'
    #[arg(short = 'l', long, requires = "prune", value_parser = parse_selector)]
    selector: Option<Selector>,
}

fn parse_selector(text: &str) -> anyhow::Result<Selector> {
    const ADVICE: &str = "name a label that the files' objects have, as in team=shop";
    ensure!(!text.trim().is_empty(), "it is empty; {ADVICE}");
    let selector: Selector = text.parse()?;
    ensure!(!selector.has_empty_value(), "a value in it is empty, as if a shell variable were not set");
    ensure!(!selector.matches(&Labels::default()), "it matches objects that have no labels; {ADVICE}");
    Ok(selector)
}

impl Prune {
    /// What to delete, in order. Nothing without `--prune`.
    pub async fn find(&self, client: &Client, definitions: &[Definition]) -> anyhow::Result<Vec<Deletion>> {
        let Some(selector) = &self.selector else { return Ok(Vec::new()) };
        // Staging's files with production's selector would otherwise delete all of production.
        ensure!(
            definitions.iter().any(|definition| selector.matches(&definition.labels())),
            "no document has `labels` that match {selector}, so --prune would delete all that does. \
             Check the selector and the files, or use `rollfarm delete`.\nNothing was changed."
        );
        let defined: BTreeSet<String> = definitions.iter().map(Definition::path).collect();
        let query = Query::default().selector(selector);
        let mut deletions = Vec::new();
        for &kind in FileKind::all().iter().rev().filter(|kind| kind.rules.is_pruned) {
            let objects = match client.pages::<Verbatim<Identity>>(kind.collection(), &query).await {
                // This token may not see the kind, or the server is too old to have it.
                Err(error) if matches!(error.status(), Some(403 | 404)) => continue,
                list => list?.items,
            };
            let matching = objects.into_iter().map(|object| Deletion { kind, object });
            deletions.extend(matching.filter(|deletion| is_left_over(deletion, &defined)));
        }
        Ok(deletions)
    }
}

fn is_left_over(deletion: &Deletion, defined: &BTreeSet<String>) -> bool {
    deletion.object.owner.is_none() && !defined.contains(&deletion.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_another_owns_is_spared() {
        let is_pruned = |json: &str| {
            let deletion = Deletion { kind: FileKind::all()[0], object: serde_json::from_str(json).unwrap() };
            is_left_over(&deletion, &BTreeSet::new())
        };
        assert!(is_pruned(r#"{"name": "a", "version": 1}"#));
        assert!(is_pruned(r#"{"name": "a", "version": 1, "owner": null}"#));
        assert!(!is_pruned(r#"{"name": "a", "version": 1, "owner": {"kind": "deployment", "name": "b"}}"#));
    }
}
