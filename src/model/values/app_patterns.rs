//! Patterns of app names, in which `*` stands for any text and `?` for one character.

use super::text::quoted;
use crate::model::{App, FieldError};

/// A freeze's patterns are tried at every step of every roll, and a token's on every object in a reply.
const MAX_PATTERNS: usize = 256;
const MAX_PATTERN_BYTES: usize = 128;

pub(in crate::model) fn check(patterns: &[String]) -> Result<(), FieldError> {
    if !(1..=MAX_PATTERNS).contains(&patterns.len()) {
        let message = format!("give 1 to {MAX_PATTERNS} patterns; \"*\" means all apps");
        return Err(FieldError::new("apps", message));
    }
    let is_pattern = |text: &str| {
        (1..=MAX_PATTERN_BYTES).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.*?".contains(&byte))
    };
    let Some(index) = patterns.iter().position(|pattern| !is_pattern(pattern)) else { return Ok(()) };
    let message = format!(
        "{} can match no app: use letters, digits, '-', '_', '.', '*' and '?'",
        quoted(&patterns[index])
    );
    Err(FieldError::new(format!("apps[{index}]"), message))
}

pub(in crate::model) fn any_matches(patterns: &[String], app: &App) -> bool {
    patterns.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(app.as_str()))
}
