//! Tokens.

use anyhow::ensure;

use super::shared::find;
use super::{CliKind, FileRules, table_of};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, now, time_and_age};
use crate::client::{Client, Query};
use crate::model::{Time, Token, TokenId};

impl CliKind for Token {
    const SPELLINGS: &[&str] = &["token", "tokens"];
    const PLACE_IN_HELP: u8 = 10;
    const TITLE: &str = "token";
    const COLUMNS: &[&str] = &["ID", "NAME", "ROLE", "FOR", "EXPIRES", "AGE", "MADE BY"];
    const IN_FILES: Option<FileRules> = None;
    const HAS_LABELS: bool = false;

    fn row(&self) -> Vec<String> {
        vec![
            self.id.short(),
            self.spec.name.clone(),
            self.spec.role.to_string(),
            scope(self),
            expiry(self),
            age(self.meta.created_at),
            self.created_by.clone(),
        ]
    }

    async fn describe(&self, _: &Client) -> anyhow::Result<Sheet> {
        Ok(Sheet::default()
            .field("Token", self.id)
            .field("Name", &self.spec.name)
            .field("Role", self.spec.role)
            .field("Limits", self.spec.limits_in_words())
            .field("Subject", or_blank(self.login.as_ref().map(|login| &login.subject)))
            .field("Expires", expiry(self))
            .field("Made", format!("{} by {}", time_and_age(self.meta.created_at), self.created_by)))
    }

    /// By its secret, its id or the start of that, its name or its node.
    async fn find(client: &Client, name: &str) -> anyhow::Result<TokenId> {
        if let Some(id) = Token::id_in(name).or(name.parse().ok()) {
            return Ok(id);
        }
        ensure!(
            !Token::is_secret_in(name),
            "that is the server's own admin token: replace it by restarting every server with ROLLFARM_ADMIN_TOKEN"
        );
        let fits = |token: &Token| {
            token.spec.name == name
                || token.spec.node.as_ref().is_some_and(|node| node.as_str().eq_ignore_ascii_case(name))
                || find::is_abbreviated_by(&token.id.to_string(), name)
        };
        let mut tokens = client.list::<Self>(&Query::default()).await?.items;
        tokens.retain(fits);
        ensure!(
            tokens.len() <= 1,
            "{name:?} fits {} tokens; name one of them by its id, or revoke them with --all:\n{}",
            tokens.len(),
            table_of(&tokens)
        );
        let ids = tokens.iter().map(|token| token.id).collect();
        find::exactly_one(ids, Self::TITLE, name, "give a name or an id from `rollfarm token list`")
    }

    fn short_name(&self) -> String {
        format!("{} ({})", self.spec.name, self.id.short())
    }

    fn sort(tokens: &mut [&Self]) {
        tokens.sort_by_key(|token| {
            (token.spec.role.to_string(), token.spec.name.clone(), token.meta.created_at)
        });
    }
}

fn scope(token: &Token) -> String {
    let parts = [
        token.spec.apps.join(","),
        or_blank(token.spec.node.as_ref()),
        or_blank(token.spec.is_confined().then_some("(confined)")),
        or_blank(token.spec.node_labels.as_ref()),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

fn expiry(token: &Token) -> String {
    if token.spec.has_expired(now()) {
        "expired".to_owned()
    } else {
        token.spec.expires_at.map_or("never".to_owned(), Time::brief)
    }
}
