//! Conditions that a person should hear of.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::text::display_as_on_the_wire;
use crate::model::{
    AlertName, App, Declared, Facets, Kind, Meta, Name, NodeName, RollId, Route, Task, Time, ViewersSee,
};

/// A condition that a person should hear of. It exists for as long as it is firing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "alert")]
#[non_exhaustive]
pub struct Alert {
    pub name: AlertName,
    pub code: AlertCode,
    pub app: Option<App>,
    pub roll: Option<RollId>,
    /// Left out unless it is about one node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// Left out unless it is about a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Name>,
    /// Left out unless it is about a route.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<Name>,
    /// How things stood when it began.
    pub message: String,
    #[serde(flatten)]
    pub meta: Meta,
}

/// What an alert is about. Later versions may add values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AlertCode {
    RollFailed,
    RollRolledBack,
    AppShortOfPods,
    BrakeOn,
    PodsRestarting,
    NodeLost,
    DuplicateNode,
    SecretLost,
    TaskFailed,
    TaskMissed,
    NodeOverCapacity,
    RouteUnserved,
    CertificateFailed,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

display_as_on_the_wire!(AlertCode);

impl Alert {
    /// The actions of its two events.
    pub(crate) const FIRING: &str = "firing";
    pub(crate) const RESOLVED: &str = "resolved";

    pub(crate) fn new(
        code: AlertCode,
        app: Option<&App>,
        roll: Option<RollId>,
        message: String,
        now: Time,
    ) -> Self {
        let subject = roll.map(|roll| roll.to_string()).or(app.map(App::to_string));
        Self {
            name: AlertName::of(code, subject),
            code,
            app: app.cloned(),
            roll,
            node: None,
            task: None,
            route: None,
            message,
            meta: Meta::new(now),
        }
    }

    pub(crate) fn about_task(code: AlertCode, task: &Task, message: String, now: Time) -> Self {
        let name = AlertName::of(code, Some(task.name.to_string()));
        Self { name, task: Some(task.name.clone()), ..Self::new(code, Some(&task.app), None, message, now) }
    }

    pub(crate) fn about_route(code: AlertCode, route: &Route, message: String, now: Time) -> Self {
        let name = AlertName::of(code, Some(route.name.to_string()));
        Self {
            name,
            route: Some(route.name.clone()),
            ..Self::new(code, Some(&route.app), None, message, now)
        }
    }

    pub(crate) fn about_node(code: AlertCode, node: &NodeName, message: String, now: Time) -> Self {
        let name = AlertName::of_node(code, node);
        Self { name, node: Some(node.clone()), ..Self::new(code, None, None, message, now) }
    }
}

impl Kind for Alert {
    type Key = AlertName;
    const NAME: &'static str = "alert";
    const COLLECTION: &'static str = "alerts";

    fn key(&self) -> AlertName {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for Alert {
    type Memo = ();
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Everything;

    fn facets(&self) -> Facets {
        Facets { app: self.app.clone(), ..Facets::default() }
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
