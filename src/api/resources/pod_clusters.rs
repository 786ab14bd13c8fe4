//! Pod clusters.

use std::sync::Arc;

use crate::api::framework::auth::Caller;
use crate::api::framework::decision::Decision;
use crate::api::framework::error::ApiError;
use crate::api::framework::named::{self, Named};
use crate::api::framework::resource::{Deletable, Patchable, Resource};
use crate::api::framework::route::{Param, Route};
use crate::api::framework::verbs;
use crate::model::document::Document;
use crate::model::{Fleet, Meta, Name, Now, PodCluster, PodClusterSpec, Role, Txn};

fn read(body: &Document, fleet: &Fleet) -> Result<(PodClusterSpec, Option<String>), ApiError> {
    let spec: PodClusterSpec = body.read()?;
    spec.check()?;
    let mut pods = fleet.pods_of_app(&spec.app).peekable();
    let misses_all = pods.peek().is_some() && !pods.any(|pod| spec.pod_selector.matches(&pod.labels));
    let warning = misses_all.then(|| format!("its pod_selector matches none of the pods of {}", spec.app));
    Ok((spec, warning))
}

impl Resource for PodCluster {
    const NOUN: (&str, &str) = ("a pod cluster", "pod clusters");
    const ABOUT: &str = "Named queries over pods, for load balancers and monitoring.";
    const FILTERS: &[Param] = &[verbs::APP];
    const WRITERS: &[Role] = &[Role::Deployer];

    fn routes() -> Vec<Route> {
        named::routes::<PodCluster>("Every field but `app` is writable.", "It moves no pod.")
    }
}

impl Patchable for PodCluster {
    fn writable(&self) -> Document {
        Document::of(&self.spec)
    }

    fn update(
        before: &Arc<Self>,
        body: Document,
        fleet: &Fleet,
        now: Now,
        _: &Caller,
    ) -> Result<Decision, ApiError> {
        let (spec, warning) = read(&body, fleet)?;
        if spec.app != before.spec.app {
            let message = format!("it is {} and never changes: make another pod cluster", before.spec.app);
            return Err(ApiError::invalid("app", message));
        }
        let after = Self { spec, ..Self::clone(before) };
        Ok(Decision::replace(before, after, now.at).warn(warning))
    }
}

impl Deletable for PodCluster {
    const DELETION: &str = "Its pods stay. Watches of its members end with `expired`.";

    fn deletion(cluster: &Arc<Self>, _: &Fleet, _: bool, _: Now) -> Result<Txn, ApiError> {
        Ok(Txn::deleting(cluster))
    }
}

impl Named for PodCluster {
    type Body = PodClusterSpec;

    fn creation(
        name: &Name,
        body: Document,
        fleet: &Fleet,
        now: Now,
        _: &Caller,
    ) -> Result<Decision, ApiError> {
        let (spec, warning) = read(&body, fleet)?;
        Ok(Decision::insert(Self { name: name.clone(), spec, meta: Meta::new(now.at) }).warn(warning))
    }
}
