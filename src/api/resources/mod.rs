//! The routes. Each kind has a file with its rules and its own routes; the other files serve what is no kind.

mod agent_calls;
mod alerts;
mod claims;
mod events;
mod exec;
mod farms;
mod freezes;
mod identity_providers;
mod images;
mod logins;
mod logs;
mod manifests;
mod members;
mod metric_sources;
mod metrics;
mod moves;
mod nodes;
mod overview;
mod pod_clusters;
mod pods;
mod proxies;
mod rcs;
mod releases;
mod reports;
mod rolls;
mod routes;
mod runs;
mod secrets;
mod system;
mod tasks;
mod tokens;
mod usage;
mod wait;
mod webhooks;

use super::framework::resource::Resource;
use super::framework::route::Route;
use super::framework::watch;
use crate::model::{self, DaemonSet, Deployment, Kind, for_each_kind};

macro_rules! list_resources {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        fn routes_of_kinds() -> Vec<Route> {
            [$(<model::$kind as Resource>::routes(),)*].into_iter().flatten().collect()
        }

        const TAGS_OF_KINDS: &[(&str, &str)] = &[$((model::$kind::COLLECTION, model::$kind::ABOUT),)*];
    };
}
for_each_kind!(list_resources);

const OTHER_TAGS: &[(&str, &str)] = &[
    ("manifests", "What to run."),
    ("watch", "The one ordered feed of all changes."),
    ("farms", "The workers that run RCs and rolls."),
    ("proxies", "The processes that serve the routes."),
    ("events", "The audit log."),
    ("logins", "Getting a token from an identity provider."),
    ("server", "The server itself."),
];

pub(super) fn routes() -> impl Iterator<Item = Route> {
    let all = [
        routes_of_kinds(),
        claims::routes(),
        reports::routes(),
        logs::routes(),
        exec::routes(),
        images::routes(),
        moves::routes(),
        usage::routes(),
        secrets::for_pods::routes(),
        members::routes(),
        manifests::routes(),
        watch::routes(),
        farms::routes(),
        proxies::routes(),
        events::routes(),
        logins::routes(),
        metrics::routes(),
        overview::routes(),
        system::routes(),
    ];
    all.into_iter().flatten()
}

/// The groups of routes in the OpenAPI document, with those that a newcomer needs first.
pub(super) fn tags() -> Vec<(&'static str, &'static str)> {
    let mut tags = [TAGS_OF_KINDS, OTHER_TAGS].concat();
    tags.sort_by_key(|(name, _)| ![Deployment::COLLECTION, DaemonSet::COLLECTION].contains(name));
    tags
}
