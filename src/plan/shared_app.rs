//! Warnings for two deployments of one app, whose pods a pod cluster cannot tell apart by itself.
//!
//! That is what comes of copying a file for another environment and changing only its `name`. It
//! can also be meant, so each warning is given by the write that brings it about, and not again.

use std::collections::BTreeSet;

use crate::model::{App, Fleet, Name, Parent, PodClusterSpec, Rc, RcSpec};

/// For a deployment or a daemon set that has had the fields `was`, and is to have `spec`.
pub(super) fn of_workload(
    fleet: &Fleet,
    parent: &Parent,
    was: Option<&RcSpec>,
    spec: &RcSpec,
) -> Option<String> {
    if was.is_some_and(|was| was.pod_labels == spec.pod_labels) {
        return None;
    }
    let app = &spec.manifest.id;
    let others: Vec<_> = workloads(fleet, app).filter(|(other, _)| *other != parent).collect();
    let (first_other, _) = others.first()?;
    let takes =
        |cluster: &PodClusterSpec, spec: &RcSpec| cluster.chooses(Some(&parent.name), &spec.pod_labels);
    let mut joined = fleet.pod_clusters.values().filter(|cluster| {
        cluster.spec.app == *app
            && takes(&cluster.spec, spec)
            && !was.is_some_and(|was| takes(&cluster.spec, was))
    });
    let shared = joined.find_map(|cluster| {
        let (other, _) =
            others.iter().find(|(other, rc)| cluster.spec.chooses(Some(&other.name), &rc.spec.pod_labels))?;
        Some((&cluster.name, other))
    });
    match shared {
        Some((cluster, other)) => Some(format!(
            "its pods will get traffic in the pod cluster {cluster}, beside those of {other}, as both have the manifest.id {app}: \
             give it an id of its own, or set `deployment` in that pod cluster"
        )),
        None => was.is_none().then(|| {
            format!("{first_other} has the manifest.id {app} too, so the two cannot share a node: give it an id of its own if it is another app")
        }),
    }
}

/// For a pod cluster that has had the fields `was`, and is to have `spec`.
pub(crate) fn of_pod_cluster(
    fleet: &Fleet,
    was: Option<&PodClusterSpec>,
    spec: &PodClusterSpec,
) -> Option<String> {
    let chosen = |spec: &PodClusterSpec| -> BTreeSet<&Name> {
        let all = workloads(fleet, &spec.app);
        all.filter(|(parent, rc)| spec.chooses(Some(&parent.name), &rc.spec.pod_labels))
            .map(|(parent, _)| &parent.name)
            .collect()
    };
    let now = chosen(spec);
    let mut names = now.iter();
    let (first, second) = (names.next()?, names.next()?);
    was.is_none_or(|was| !now.is_subset(&chosen(was))).then(|| {
        format!("it takes the pods of both {first} and {second}: set `deployment` if it is for one of them")
    })
}

/// The RCs of the app's deployments and daemon sets that want pods.
fn workloads<'a>(fleet: &'a Fleet, app: &App) -> impl Iterator<Item = (&'a Parent, &'a Rc)> + use<'a> {
    fleet.rcs_wanting_pods(app).filter_map(|rc| Some((rc.owner.as_ref()?, rc.as_ref())))
}
