//! Pods. Controllers and agents write them; a caller can only label them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::framework::auth::Caller;
use crate::api::framework::decision::Decision;
use crate::api::framework::error::ApiError;
use crate::api::framework::resource::{Patchable, Resource};
use crate::api::framework::route::{Param, Route};
use crate::api::framework::verbs;
use crate::model::document::Document;
use crate::model::{Fleet, Labels, Now, Pod, Role};

#[derive(Serialize, Deserialize)]
struct Writable {
    #[serde(default)]
    labels: Labels,
}

impl Resource for Pod {
    const NOUN: (&str, &str) = ("a pod", "pods");
    const ABOUT: &str = "The slot `(node, app)`: what should run in it, and what does.";
    const KEY_PATH: &str = "{node}/{app}";
    const FILTERS: &[Param] = &[verbs::NODE, verbs::APP, verbs::OWNER];
    const READ_ONLY: &[&str] = &["node", "app", "owner", "intent", "reality", "healthy", "healthy_since"];
    const WRITERS: &[Role] = &[Role::Deployer];

    fn routes() -> Vec<Route> {
        verbs::routes::<Pod>("Only `labels` is writable, and its RC restores those of its `pod_labels`.")
    }
}

impl Patchable for Pod {
    fn writable(&self) -> Document {
        Document::of(&Writable { labels: self.labels.clone() })
    }

    fn update(
        before: &Arc<Self>,
        body: Document,
        _: &Fleet,
        now: Now,
        _: &Caller,
    ) -> Result<Decision, ApiError> {
        let Writable { labels } = body.read()?;
        labels.replacing(&before.memo.owner_labels, &Labels::default()).check_count("labels")?;
        Ok(Decision::replace(before, Self { labels, ..Self::clone(before) }, now.at))
    }
}
