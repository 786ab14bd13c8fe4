//! One document of a file: the body of a `PUT`, with its kind and its name.

use std::fmt;

use anyhow::anyhow;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cli::output::Verbatim;
use crate::cli::terminal::warn;
use crate::client::{self, Client};
use crate::model::document::{Document, SERVER_FIELDS, nearest};
use crate::model::{
    DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, FieldError, Freeze, FreezeSpec, Kind, Meta, Name,
    Node, NodeName, NodeSpec, Object, PodCluster, PodClusterSpec, Webhook, WebhookSpec,
};

/// The kinds that a file can hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum FileKind {
    #[value(aliases = ["nodes"])]
    Node,
    #[value(aliases = ["deployments", "deploy"])]
    Deployment,
    #[value(aliases = ["daemon-sets", "daemon_set", "daemon_sets", "daemonset", "daemonsets", "ds"])]
    DaemonSet,
    #[value(aliases = ["pod-clusters", "pod_cluster", "pod_clusters"])]
    PodCluster,
    #[value(aliases = ["freezes"])]
    Freeze,
    #[value(aliases = ["webhooks"])]
    Webhook,
}

/// What a write does to its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Effect {
    Create,
    Change,
    None,
}

pub(super) struct Wish {
    pub kind: FileKind,
    pub name: String,
    file: String,
    /// As it was typed.
    document: Document,
}

impl FileKind {
    pub const ALL: [Self; 6] =
        [Self::Node, Self::Deployment, Self::DaemonSet, Self::PodCluster, Self::Freeze, Self::Webhook];

    pub fn name(self) -> &'static str {
        match self {
            Self::Node => Node::NAME,
            Self::Deployment => Deployment::NAME,
            Self::DaemonSet => DaemonSet::NAME,
            Self::PodCluster => PodCluster::NAME,
            Self::Freeze => Freeze::NAME,
            Self::Webhook => Webhook::NAME,
        }
    }

    fn collection(self) -> &'static str {
        match self {
            Self::Node => Node::COLLECTION,
            Self::Deployment => Deployment::COLLECTION,
            Self::DaemonSet => DaemonSet::COLLECTION,
            Self::PodCluster => PodCluster::COLLECTION,
            Self::Freeze => Freeze::COLLECTION,
            Self::Webhook => Webhook::COLLECTION,
        }
    }

    /// Nodes and webhooks go first, so that releases find them, and freezes last, or they would stop those releases.
    pub fn turn(self) -> u8 {
        match self {
            Self::Node | Self::Webhook => 0,
            Self::Deployment | Self::DaemonSet | Self::PodCluster => 1,
            Self::Freeze => 2,
        }
    }

    fn of(document: &Document) -> Result<Self, FieldError> {
        let names = Self::ALL.map(Self::name);
        let choices = names.join(", ");
        if !matches!(document, Document::Map(_)) {
            return Err(FieldError::new("", "expected an object with a kind and a name"));
        }
        if document.get("kind").is_none() && document.get("id").is_some() {
            let message = "this is a bare manifest: put it under `manifest` in a document with \
                           `kind: deployment`, a name, a node_selector and replicas";
            return Err(FieldError::new("", message));
        }
        let typed: String = required(document, "kind")
            .map_err(|error| FieldError::new("kind", format!("{}; it is one of {choices}", error.message)))?;
        Self::ALL.into_iter().find(|kind| kind.name() == typed).ok_or_else(|| {
            let hint = nearest(&typed, &names).map(|name| format!("; did you mean {name}?"));
            FieldError::new("kind", format!("{typed:?} is not one of {choices}{}", hint.unwrap_or_default()))
        })
    }
}

impl Wish {
    /// Checks all that can be checked without a server.
    pub fn read(file: &str, document: Document) -> anyhow::Result<Self> {
        let identity = FileKind::of(&document).and_then(|kind| match kind {
            FileKind::Node => Ok((kind, required::<NodeName>(&document, "name")?.to_string())),
            _ => Ok((kind, required::<Name>(&document, "name")?.to_string())),
        });
        let (kind, name) =
            identity.map_err(|fault| anyhow!("{}: {fault}", place(file, &document, &fault.field)))?;
        let wish = Self { kind, name, file: file.to_owned(), document };
        wish.check().map_err(|fault| anyhow!(wish.locate(&fault)))?;
        Ok(wish)
    }

    fn check(&self) -> Result<(), FieldError> {
        // The server's `status` is ignored, so a slip of indentation would silently drop the health check.
        let is_check = |status: &Document| {
            ["port", "path", "http", "tcp", "command"].iter().any(|key| status.get(key).is_some())
        };
        if self.document.get("status").is_some_and(is_check) {
            return Err(FieldError::new("status", "a health check belongs under manifest: indent it"));
        }
        let mut body = self.body();
        body.refuse_nul()?;
        body.expand_yaml("manifest")?;
        match self.kind {
            FileKind::Node => body.read::<NodeSpec>().map(drop),
            FileKind::DaemonSet => body.read::<DaemonSetSpec>().map(drop),
            FileKind::PodCluster => body.read::<PodClusterSpec>().map(drop),
            FileKind::Freeze => body.read::<FreezeSpec>().map(drop),
            FileKind::Webhook => body.read::<WebhookSpec>().map(drop),
            FileKind::Deployment => {
                // Only the server knows whether there is a live count to keep.
                if body.get("replicas").is_none_or(|replicas| *replicas == Document::Null) {
                    body.merge(&Document::from(json!({"replicas": 0})));
                }
                body.read::<DeploymentSpec>().map(drop)
            }
        }
    }

    pub fn body(&self) -> Document {
        let mut body = self.document.clone();
        body.split_off(&["kind", "name"]);
        body.split_off(&SERVER_FIELDS);
        body
    }

    /// Its route below `/v1`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.collection(), self.name)
    }

    /// Its file and line.
    pub fn place(&self) -> String {
        place(&self.file, &self.document, "")
    }

    /// A client whose warnings say which document they are about.
    pub fn warning_client(&self, client: &Client) -> Client {
        let title = self.to_string();
        client.on_warning(move |text| warn(format_args!("{title}: {text}")))
    }

    /// The object as it is now, if it exists.
    pub async fn present(&self, client: &Client) -> Result<Option<Meta>, client::Error> {
        match client.read(&self.path()).await {
            Err(error) if error.problem().is_some_and(|problem| problem.code == "not_found") => Ok(None),
            read => read.map(Some),
        }
    }

    pub async fn put(&self, client: &Client) -> Result<(Verbatim<Object>, Effect), client::Error> {
        let before = self.present(client).await?;
        let object: Verbatim<Object> = client.put_yaml(&self.path(), self.body().to_flow_yaml()).await?;
        let effect = match before {
            None => Effect::Create,
            Some(before) if Some(&before) == meta_of(&object) => Effect::None,
            Some(_) => Effect::Change,
        };
        Ok((object, effect))
    }

    /// The server's refusal of this document, with the lines at fault. Any other error is handed back.
    pub fn refusal(&self, error: client::Error) -> Result<anyhow::Error, client::Error> {
        match error.problem().filter(|problem| matches!(problem.status, 400 | 403 | 409 | 413 | 422)) {
            None => Err(error),
            Some(problem) if problem.errors.is_empty() => Ok(anyhow!("{}: {self}: {error}", self.place())),
            Some(problem) => Ok(anyhow!(
                problem.errors.iter().map(|fault| self.locate(fault)).collect::<Vec<_>>().join("; ")
            )),
        }
    }

    fn locate(&self, fault: &FieldError) -> String {
        // The reader's own line counts in what it was given, which need not be the file.
        let fault = FieldError::new(&fault.field, fault.message_without_line());
        format!("{}: {self}: {fault}", place(&self.file, &self.document, &fault.field))
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name().replace('_', " "), self.name)
    }
}

fn place(file: &str, document: &Document, field: &str) -> String {
    document.line_of(field).map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"))
}

fn required<T: DeserializeOwned>(document: &Document, field: &str) -> Result<T, FieldError> {
    let value = document.get(field).filter(|value| **value != Document::Null);
    value
        .ok_or_else(|| FieldError::new(field, "this field is required"))?
        .read()
        .map_err(|it| it.under(field))
}

fn meta_of(object: &Object) -> Option<&Meta> {
    match object {
        Object::Node(node) => Some(node.meta()),
        Object::Deployment(deployment) => Some(deployment.meta()),
        Object::DaemonSet(daemon_set) => Some(daemon_set.meta()),
        Object::PodCluster(cluster) => Some(cluster.meta()),
        Object::Freeze(freeze) => Some(freeze.meta()),
        Object::Webhook(webhook) => Some(webhook.meta()),
        Object::Token(_)
        | Object::Alert(_)
        | Object::Pod(_)
        | Object::Rc(_)
        | Object::Roll(_)
        | Object::Unrecognized => None,
    }
}
