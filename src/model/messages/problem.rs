//! The body of every error reply.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{FailingPod, Phase, Reason, Roll, Run};

/// An error, as RFC 9457 `application/problem+json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Problem {
    /// The name of the HTTP status.
    #[schema(example = "Unprocessable Entity")]
    pub title: String,
    #[schema(example = 422)]
    pub status: u16,
    /// The stable name of the error, for programs.
    #[schema(example = "invalid")]
    pub code: String,
    /// What is wrong and what to do, for people.
    #[schema(example = "replica: unknown field; did you mean replicas? (line 3)")]
    pub detail: String,
    /// For bad input: the fields at fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<FieldError>,
    /// From a `wait`: why the roll has not succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// From a `wait`: the phase of what was waited for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// From a `wait`: the pods at fault, with their last log lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing_pods: Vec<FailingPod>,
    /// From a `wait`: the roll as it stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<Box<Roll>>,
    /// From the `wait` of a run: the run as it stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<Run>>,
}

/// One fault in a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
#[non_exhaustive]
pub struct FieldError {
    /// The path to the field, or the name of a parameter or header. Empty for the body as a whole.
    #[schema(example = "manifest.status.port")]
    pub field: String,
    pub message: String,
    /// The line of the body, if it is known. `message` then ends with it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl FieldError {
    pub(crate) fn new(field: impl Into<String>, message: impl ToString) -> Self {
        Self { field: field.into(), message: message.to_string(), line: None }
    }

    /// Each fault is a field, whether it is at fault, and the message if so.
    pub(crate) fn refuse_first<'a>(
        faults: impl IntoIterator<Item = (&'a str, bool, &'a str)>,
    ) -> Result<(), Self> {
        match faults.into_iter().find(|(_, is_at_fault, _)| *is_at_fault) {
            Some((field, _, message)) => Err(Self::new(field, message)),
            None => Ok(()),
        }
    }

    pub(crate) fn at_line(mut self, line: Option<usize>) -> Self {
        self.line = line;
        self.message += &self.line_suffix();
        self
    }

    /// For a caller that sent something other than what its user typed, and so has a better line.
    pub(crate) fn message_without_line(&self) -> &str {
        self.message.strip_suffix(&self.line_suffix()).unwrap_or(&self.message)
    }

    fn line_suffix(&self) -> String {
        self.line.map(|line| format!(" (line {line})")).unwrap_or_default()
    }

    /// The same fault, as seen from the object that holds this one under `parent`.
    pub(crate) fn under(mut self, parent: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{parent}{dot}{}", self.field);
        self
    }
}
