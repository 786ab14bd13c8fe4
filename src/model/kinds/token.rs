//! Tokens: who may call the API, and for what.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::app_patterns;
use crate::model::values::text::display_as_on_the_wire;
use crate::model::{
    App, AuditEvent, Audited, Declared, Facets, FieldError, Kind, Labels, Meta, NodeName, Time, TokenId,
};

/// Room for `node/` and the longest host name.
const MAX_NAME: usize = 300;

/// A credential. Only a hash of its secret is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "token")]
#[non_exhaustive]
pub struct Token {
    pub id: TokenId,
    #[serde(flatten)]
    pub spec: TokenSpec,
    /// The name of the token that made it.
    pub created_by: String,
    /// What to send as `Authorization: Bearer`. Only the reply to the `POST` has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    #[serde(flatten)]
    pub meta: Meta,
    #[serde(skip)]
    pub(crate) memo: TokenMemo,
}

/// Who holds a token, and what it allows. None of it changes later.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({"name": "ci-shop", "role": "deployer", "apps": ["shop-*"]}))]
#[non_exhaustive]
pub struct TokenSpec {
    /// What events and releases call its holder. It need not be unique. A `node` token's is `node/NAME` by default,
    /// and always if a `join` token makes it.
    #[serde(default)]
    pub name: String,
    pub role: Role,
    /// For `deployer`: its apps, in which `*` stands for any text and `?` for one character.
    #[serde(default)]
    pub apps: Vec<String>,
    /// For `node`: its node.
    #[serde(default)]
    pub node: Option<NodeName>,
    /// For `node`: the only labels that it may claim; null allows any. A `join` token passes its own on.
    #[serde(default)]
    pub node_labels: Option<Labels>,
    /// Null means that it lasts until it is deleted.
    #[serde(default)]
    pub expires_at: Option<Time>,
}

/// `admin` may do everything. `viewer` reads all but secrets, logs and tokens. `deployer` is a viewer that also reads and
/// writes everything of its apps. `node` is one host's agent. `join` obtains `node` tokens.
/// `proxy` reads the routes, with their certificates and their pods' addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    Admin,
    Deployer,
    Viewer,
    Node,
    Join,
    Proxy,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

/// Both in hexadecimal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct TokenMemo {
    pub hash: String,
    pub salt: String,
}

display_as_on_the_wire!(Role);

impl TokenSpec {
    /// One with no expiry. Set the fields that the role needs.
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self { name: name.into(), role, apps: Vec::new(), node: None, node_labels: None, expires_at: None }
    }

    /// A field that the role would ignore is refused, since whoever gave it expects it to restrict the token.
    pub(crate) fn checked(mut self) -> Result<Self, FieldError> {
        if let Some(node) = self.node.as_ref().filter(|_| self.name.is_empty()) {
            self.name = format!("node/{node}");
        }
        let role = self.role;
        let is_node = self.role == Role::Node;
        let is_plain = self.name.chars().all(|c| c.is_alphanumeric() || c == ' ' || c.is_ascii_graphic());
        let faults = [
            ("node", is_node && self.node.is_none(), "a node token needs the name of its node"),
            ("node", !is_node && self.node.is_some(), "only a node token is bound to a node"),
            ("name", self.name.trim().is_empty(), "say who or what will hold it"),
            (
                "name",
                self.name.len() > MAX_NAME || !is_plain,
                "use up to 300 bytes of letters, digits and punctuation",
            ),
            (
                "name",
                self.name == AuditEvent::FARM,
                "events give this name to Rollfarm itself: choose another",
            ),
            (
                "apps",
                role != Role::Deployer && !self.apps.is_empty(),
                "only a deployer token is bound to apps",
            ),
            (
                "node_labels",
                !is_node && role != Role::Join && self.node_labels.is_some(),
                "only node and join tokens have them",
            ),
        ];
        if let Some((field, _, why)) = faults.into_iter().find(|(_, is_wrong, _)| *is_wrong) {
            return Err(FieldError::new(field, why));
        }
        if role == Role::Deployer {
            app_patterns::check(&self.apps)?;
        }
        if let Some(labels) = &self.node_labels {
            labels.check_count("node_labels")?;
        }
        Ok(self)
    }

    /// Whether it reads the secrets of this app, and changes it.
    pub(crate) fn owns(&self, app: &App) -> bool {
        self.role == Role::Admin
            || (self.role == Role::Deployer && app_patterns::any_matches(&self.apps, app))
    }

    /// Whether it owns every app that these patterns match. What is for no app is the cluster's, and so an admin's.
    pub(crate) fn owns_all(&self, patterns: &[String]) -> bool {
        self.role == Role::Admin
            || (self.role == Role::Deployer
                && !patterns.is_empty()
                && app_patterns::lie_within(patterns, &self.apps))
    }

    fn summary(&self) -> String {
        let parts = [
            Some(format!("{}: {}", self.name, self.role)),
            self.expires_at.map(|end| format!("until {}", end.brief())),
            self.node.as_ref().map(|node| format!("for {node}")),
            (!self.apps.is_empty()).then(|| format!("for {}", self.apps.join(", "))),
            self.node_labels.as_ref().map(|labels| format!("with only the labels [{labels}]")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

impl Token {
    const SECRET_PREFIX: &str = "rf_";

    pub(crate) fn new(id: TokenId, spec: TokenSpec, created_by: &str, now: Time) -> Self {
        Self {
            id,
            spec,
            created_by: created_by.to_owned(),
            secret: None,
            meta: Meta::new(now),
            memo: TokenMemo::default(),
        }
    }

    /// A secret carries its token's id, so a server needs no index of hashes and a leaked one can be revoked.
    pub(crate) fn secret_of(id: TokenId, random: &[u8]) -> String {
        format!("{}{}_{}", Self::SECRET_PREFIX, id.to_string().replace('-', ""), hex::encode(random))
    }

    pub(crate) fn id_in(secret: &str) -> Option<TokenId> {
        secret.strip_prefix(Self::SECRET_PREFIX)?.split_once('_')?.0.parse().ok()
    }

    /// Whether `text` holds what looks like a secret that Rollfarm made.
    pub(crate) fn is_secret_in(text: &str) -> bool {
        let is_random = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 32;
        text.split(Self::SECRET_PREFIX).skip(1).any(is_random)
    }
}

impl Kind for Token {
    type Key = TokenId;
    const NAME: &'static str = "token";
    const COLLECTION: &'static str = "tokens";

    fn key(&self) -> TokenId {
        self.id
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for Token {
    type Memo = TokenMemo;

    fn facets(&self) -> Facets {
        Facets::default()
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn audit_summary(&self) -> Option<String> {
        Some(self.spec.summary())
    }

    fn audit_of(field: &str) -> Audited {
        match field {
            "name" | "role" | "apps" | "node" | "node_labels" | "expires_at" | "created_by"
            | "created_at" => Audited::Values,
            _ => Audited::Nothing,
        }
    }

    fn memo(&self) -> Option<&TokenMemo> {
        Some(&self.memo)
    }

    fn memo_mut(&mut self) -> Option<&mut TokenMemo> {
        Some(&mut self.memo)
    }
}
