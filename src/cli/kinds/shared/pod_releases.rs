//! The release that a pod belongs to, which only its RC knows.

use std::collections::HashMap;

use crate::client::{Client, Query};
use crate::model::{Pod, Rc, RcId, ReleaseTag};

pub struct PodReleases(HashMap<RcId, Rc>);

impl PodReleases {
    /// A node's token may read pods and no RCs, so a failure here only leaves the releases out.
    pub async fn read(client: &Client, pods: &[&Pod]) -> Self {
        let query = match pods {
            [] => return Self(HashMap::new()),
            [first, rest @ ..] if rest.iter().all(|pod| pod.app == first.app) => {
                Query::default().app(&first.app)
            }
            _ => Query::default(),
        };
        let rcs = client.list::<Rc>(&query).await.map(|list| list.items).unwrap_or_default();
        Self(rcs.into_iter().map(|rc| (rc.id, rc)).collect())
    }

    /// What it is to run, or while it stops, what it was to.
    pub fn wanted(&self, pod: &Pod) -> Option<&ReleaseTag> {
        let rc = self.0.get(&pod.rc()?)?;
        // After a restore, an RC may hold a pod of another version.
        rc.release.as_ref().filter(|_| pod.intent.is_none() || pod.is_to_run(&rc.status.manifest_sha))
    }

    /// What its agent says runs, which is an earlier release until the agent has switched.
    pub fn running(&self, pod: &Pod) -> Option<&ReleaseTag> {
        let reality = pod.reality.as_ref()?;
        if pod.intent.is_none() || pod.current_reality().is_some() {
            return self.wanted(pod);
        }
        let own = self.0.get(&pod.rc()?)?;
        let candidates =
            self.0.values().filter(|rc| rc.owner == own.owner && rc.status.manifest_sha == reality.sha);
        // A restart or a rotation has the same manifest as the release that it replaces.
        candidates.max_by_key(|rc| (rc.id != own.id, rc.meta.created_at))?.release.as_ref()
    }
}
