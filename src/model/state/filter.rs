//! Which objects a list or a watch is about.

use serde::{Deserialize, Serialize};

use crate::model::{App, Kind, Labels, Name, Node, NodeName, Owner, Selector};

/// Everything about an object that a filter can ask. `app` never changes for a key, nor does `node` once it is set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Facets {
    pub labels: Labels,
    pub node: Option<NodeName>,
    pub app: Option<App>,
    pub owner: Option<Owner>,
    /// Of a pod: whether its pod clusters have it as a member.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub serving: bool,
    /// Of a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Name>,
    /// Of a roll or a run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub kinds: Vec<&'static str>,
    pub selector: Option<Selector>,
    pub node: Option<NodeName>,
    pub app: Option<App>,
    /// The id of a pod's RC, or the name of its deployment or daemon set.
    pub owner: Option<String>,
    /// Nodes match whatever `app` says.
    pub all_nodes: bool,
    /// The task of a run.
    pub task: Option<Name>,
    /// Finished rolls and runs do not match.
    pub unfinished: bool,
}

impl Facets {
    pub fn of_app(app: &App, labels: &Labels) -> Self {
        Self { labels: labels.clone(), app: Some(app.clone()), ..Self::default() }
    }
}

impl Filter {
    pub fn matches(&self, kind: &str, facets: &Facets) -> bool {
        let selected = |selector: &Selector| match &facets.node {
            Some(name) if kind == Node::NAME => selector.matches_node(name, &facets.labels),
            _ => selector.matches(&facets.labels),
        };
        let owned_by = |wanted: &String| {
            facets.owner.as_ref().is_some_and(|owner| {
                wanted.parse() == Ok(owner.id)
                    || owner.name.as_ref().is_some_and(|name| name.as_str().eq_ignore_ascii_case(wanted))
            })
        };
        self.may_match(kind, facets.node.as_ref(), facets.app.as_ref())
            && !(self.unfinished && facets.finished)
            && self.owner.as_ref().is_none_or(owned_by)
            && (self.task.is_none() || self.task == facets.task)
            && self.selector.as_ref().is_none_or(selected)
    }

    pub fn takes_all_of(&self, kind: &str) -> bool {
        self.may_match(kind, None, None)
            && self.selector.is_none()
            && self.owner.is_none()
            && self.task.is_none()
            && !self.unfinished
    }

    /// Judges by what never changes, which is also all that is known of an unreadable row.
    pub fn may_match(&self, kind: &str, node: Option<&NodeName>, app: Option<&App>) -> bool {
        self.kinds.contains(&kind)
            && self.node.as_ref().is_none_or(|wanted| node == Some(wanted))
            && (self.app.as_ref().is_none_or(|wanted| app == Some(wanted))
                || (self.all_nodes && kind == Node::NAME))
    }
}
