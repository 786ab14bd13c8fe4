//! Every state that the pods went through, replayed from the feed, so that no dip can hide between two polls.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Api, path_of, sha_of, text};

pub struct PodHistory {
    api: Api,
    revision: u64,
    /// The pods by path: at the start, and after each change.
    states: Vec<BTreeMap<String, Value>>,
}

impl PodHistory {
    pub async fn from_now(api: &Api) -> Self {
        let list = api.read("/v1/pods?limit=5000").await;
        let pods = list["items"].as_array().unwrap().iter().map(|pod| (path_of(pod), pod.clone())).collect();
        Self { api: api.clone(), revision: list["revision"].as_u64().unwrap(), states: vec![pods] }
    }

    /// Reads what has happened since the last call. The other methods speak of what has been read.
    pub async fn catch_up(&mut self) -> &Self {
        let now = self.api.revision().await;
        let mut watch = self.api.watch(&format!("/v1/pods?watch=true&since={}", self.revision)).await;
        for change in watch.changes_through(now).await {
            let mut pods = self.states.last().unwrap().clone();
            match change.is("delete") {
                true => pods.remove(&path_of(change.object())),
                false => pods.insert(path_of(change.object()), change.object().clone()),
            };
            self.states.push(pods);
        }
        self.revision = now;
        self
    }

    pub fn fewest_healthy(&self) -> usize {
        self.fewest(|pod| pod["healthy"] == true)
    }

    /// The fewest pods at any one time that `counts`.
    pub fn fewest(&self, counts: impl Fn(&Value) -> bool) -> usize {
        self.counts(counts).min().unwrap()
    }

    /// Stopping pods included.
    pub fn most_pods(&self) -> usize {
        self.most(|_| true)
    }

    /// The most pods at any one time that `counts`.
    pub fn most(&self, counts: impl Fn(&Value) -> bool) -> usize {
        self.counts(counts).max().unwrap()
    }

    /// The nodes that were given this manifest, in order, once for each new intent.
    pub fn placements_of(&self, manifest: &Value) -> Vec<String> {
        let sha = sha_of(manifest);
        let placed = self.new_intents().filter(|pod| pod["intent"]["sha"] == sha);
        placed.map(|pod| text(&pod["node"]).to_owned()).collect()
    }

    /// The nodes where a pod's intent was given, changed or taken away, in order.
    pub fn touched_nodes(&self) -> Vec<String> {
        self.new_intents().map(|pod| text(&pod["node"]).to_owned()).collect()
    }

    fn new_intents(&self) -> impl Iterator<Item = &Value> {
        self.states.windows(2).flat_map(|pair| {
            let intent_before = |path| pair[0].get(path).map_or(&Value::Null, |pod| &pod["intent"]);
            pair[1]
                .iter()
                .filter(move |(path, pod)| pod["intent"] != *intent_before(*path))
                .map(|(_, pod)| pod)
        })
    }

    fn counts(&self, counts: impl Fn(&Value) -> bool) -> impl Iterator<Item = usize> {
        self.states.iter().map(move |pods| pods.values().filter(|pod| counts(pod)).count())
    }
}
