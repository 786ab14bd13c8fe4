//! The audit log's entries.
//!
//! One is a write of the transaction that it tells of, so it commits with the change, has a revision
//! and reaches watchers like any other. It is then kept in a table of its own, and never in the view.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::state::{Row, to_json};
use crate::model::{App, Audited, Facets, Kind, Meta, Record, Revision, Time, Token, TokenId};

/// Who changed what and when, or what a farm did and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AuditEvent {
    /// The revision at which it was committed.
    pub id: Revision,
    pub at: Time,
    /// The name of the caller's token, or `farm`.
    #[schema(example = "ci-shop")]
    pub actor: String,
    /// Null for a farm, and for the server's own admin token.
    pub token: Option<TokenId>,
    #[schema(example = "update")]
    pub action: String,
    /// The kind of the object that it is about.
    #[schema(example = "deployment")]
    pub kind: String,
    /// That object's name or id.
    pub name: String,
    pub app: Option<App>,
    /// For people. It holds no secret.
    #[schema(example = "replicas: 3 -> 5")]
    pub detail: String,
    #[serde(skip, default = "AuditEvent::unstamped")]
    meta: Meta,
}

/// Which events a list or a watch is about.
#[derive(Debug, Clone, Default)]
pub(crate) struct EventFilter {
    pub app: Option<App>,
    pub kind: Option<String>,
    /// An object's name or id, an id as it is printed in short, or the name of a token.
    pub name: Option<String>,
    pub actor: Option<String>,
    /// The id of the caller's token, or its start.
    pub token: Option<String>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    /// The only kinds that the reader may hear of. `None` allows all.
    pub visible_kinds: Option<&'static [&'static str]>,
}

impl AuditEvent {
    pub(crate) const KIND: &str = "event";
    pub(crate) const FARM: &str = "farm";

    /// An event of a farm's. A request's is then made [`AuditEvent::by`] its caller.
    pub(crate) fn about(subject: &Record, action: impl ToString, detail: String, at: Time) -> Self {
        let row = subject.row();
        Self {
            id: Revision(0),
            at,
            actor: Self::FARM.to_owned(),
            token: None,
            action: action.to_string(),
            kind: row.kind().to_owned(),
            name: row.key_text(),
            app: row.row_facets().app,
            detail,
            meta: Self::unstamped(),
        }
    }

    pub(crate) fn by(self, actor: &str, token: Option<TokenId>) -> Self {
        Self { actor: actor.to_owned(), token, ..self }
    }

    pub(crate) fn stamp(&mut self, revision: Revision) {
        self.id = revision;
        self.meta.stamp(revision);
    }

    fn unstamped() -> Meta {
        Meta::new(Time::default())
    }
}

impl Row for AuditEvent {
    fn kind(&self) -> &'static str {
        Self::KIND
    }

    /// Nothing looks an event up by key, so this carries the kind that it is about to its table.
    fn key_text(&self) -> String {
        self.kind.clone()
    }

    fn row_meta(&self) -> &Meta {
        &self.meta
    }

    fn row_facets(&self) -> Facets {
        Facets { app: self.app.clone(), ..Facets::default() }
    }

    fn json(&self) -> String {
        to_json(self)
    }

    fn memo_json(&self) -> Option<String> {
        None
    }

    fn audit_summary(&self) -> Option<String> {
        None
    }

    fn audit_of(&self, _: &str) -> Audited {
        Audited::Nothing
    }
}

impl EventFilter {
    /// `name`, if it has the form in which ids are printed.
    pub fn short_id(&self) -> Option<&str> {
        self.name
            .as_deref()
            .filter(|name| name.len() == 8 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    /// An event about a token has its id as `name`, and begins its detail with the name that people know.
    pub fn start_of_token_detail(&self) -> Option<String> {
        let may_be_token = self.app.is_none()
            && self.visible_kinds.is_none()
            && self.kind.as_ref().is_none_or(|kind| kind == Token::NAME);
        self.name.as_ref().filter(|_| may_be_token).map(|name| format!("{name}: "))
    }

    pub fn matches(&self, event: &AuditEvent) -> bool {
        let is =
            |wanted: &Option<String>, value: &String| wanted.as_ref().is_none_or(|wanted| wanted == value);
        (self.app.is_none() || self.app == event.app)
            && is(&self.kind, &event.kind)
            && (is(&self.name, &event.name)
                || self.short_id().is_some_and(|id| event.name.starts_with(&format!("{id}-")))
                || self
                    .start_of_token_detail()
                    .is_some_and(|start| event.kind == Token::NAME && event.detail.starts_with(&start)))
            && self
                .token
                .as_ref()
                .is_none_or(|start| event.token.is_some_and(|id| id.to_string().starts_with(start)))
            && self.from.is_none_or(|from| from <= event.at)
            && self.until.is_none_or(|until| event.at < until)
            && is(&self.actor, &event.actor)
            && self.visible_kinds.is_none_or(|kinds| kinds.contains(&event.kind.as_str()))
    }
}
