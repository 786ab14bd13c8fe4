//! The admin token: the one that the operator sets, or one made at the first start.

use anyhow::Context;

use super::database::when_up;
use super::private_file;
use crate::api::{AdminTokens, token_hash};
use crate::client::{read_text, token_file, trim_token};
use crate::store::Database;

/// There is no flag for it, because a command line is visible to every user of the host.
const VARIABLE: &str = "ROLLFARM_ADMIN_TOKEN";

/// With the variable set, only that token works. Otherwise the database remembers the hash of the
/// first start's token, so that it works on every server.
pub(super) async fn establish(database: &Database) -> anyhow::Result<AdminTokens> {
    if let Some(token) = std::env::var_os(VARIABLE) {
        let token = token
            .to_str()
            .and_then(usable)
            .with_context(|| format!("{VARIABLE} must be printable ASCII without spaces, and not empty"))?;
        return Ok(AdminTokens(vec![token_hash(token)]));
    }
    let file = token_file()
        .with_context(|| format!("HOME is not set, so there is nowhere to save a token: set {VARIABLE}"))?;
    let cannot =
        |verb: &str| format!("cannot {verb} the admin token at {}; or set {VARIABLE}", file.display());
    if !file.exists() {
        if let Some(stored) = when_up(|| database.admin_token_hash(None)).await? {
            tracing::info!(
                "using the admin token that this cluster's first start saved; set {VARIABLE} if it is lost"
            );
            return Ok(AdminTokens(vec![stored]));
        }
        private_file::save_random::<24>(&file, "rf_").with_context(|| cannot("save"))?;
    }
    let text = read_text(&file).with_context(|| cannot("read"))?;
    let saved =
        token_hash(usable(&text).with_context(|| format!("{} does not hold a token", file.display()))?);
    tracing::info!(file = %file.display(), "the admin token is saved; `rollfarm token` prints it");
    let stored = when_up(|| database.admin_token_hash(Some(&saved))).await?;
    Ok(AdminTokens(stored.into_iter().chain([saved]).collect()))
}

fn usable(text: &str) -> Option<&str> {
    Some(trim_token(text))
        .filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()))
}
