//! Every way in which a request can fail, and its reply.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::feed::WatchError;
use crate::keyring::KeyError;
use crate::model::document::Unreadable;
use crate::model::{Damage, FieldError, Kind, Problem};
use crate::plan::Refusal;
use crate::store::StoreError;

/// The stable name of an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Code {
    Unreadable,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    WaitTimedOut,
    InUse,
    LoginPending,
    GateWaiting,
    HeldByRoll,
    Owned,
    Frozen,
    NoGoodRelease,
    BelowFloor,
    Stateful,
    NoSpareNode,
    WrongPhase,
    RollFailed,
    RunFailed,
    HookLost,
    AgentTooOld,
    ShellRefused,
    ExecFailed,
    WrongCluster,
    UnreadableRow,
    AgentSilent,
    NodeHasToken,
    NodeTaken,
    UpgradePending,
    ClientTooOld,
    NoSecretKey,
    SecretLost,
    HistoryGone,
    VersionMismatch,
    AlreadyExists,
    TooLarge,
    Invalid,
    IdempotencyKeyReused,
    TooManyRequests,
    Internal,
    ProviderFailed,
    DatabaseAway,
    Contended,
    Overloaded,
    ShuttingDown,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::Unreadable => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden | Self::ShellRefused => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::WaitTimedOut => StatusCode::REQUEST_TIMEOUT,
            Self::InUse
            | Self::LoginPending
            | Self::GateWaiting
            | Self::HeldByRoll
            | Self::Owned
            | Self::Frozen
            | Self::NoGoodRelease
            | Self::BelowFloor
            | Self::Stateful
            | Self::NoSpareNode
            | Self::WrongPhase
            | Self::RollFailed
            | Self::RunFailed
            | Self::HookLost
            | Self::AgentTooOld
            | Self::ExecFailed
            | Self::WrongCluster
            | Self::UnreadableRow
            | Self::AgentSilent
            | Self::NodeHasToken
            | Self::NodeTaken
            | Self::UpgradePending
            | Self::NoSecretKey
            | Self::SecretLost
            | Self::ClientTooOld => StatusCode::CONFLICT,
            Self::HistoryGone => StatusCode::GONE,
            Self::VersionMismatch | Self::AlreadyExists => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid | Self::IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::ProviderFailed => StatusCode::BAD_GATEWAY,
            Self::DatabaseAway | Self::Contended | Self::Overloaded | Self::ShuttingDown => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Debug)]
pub(crate) struct ApiError {
    pub code: Code,
    pub problem: Box<Problem>,
}

impl ApiError {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let status = code.status();
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        let problem = Problem {
            title,
            status: status.as_u16(),
            code: code.name(),
            detail: detail.into(),
            ..Problem::default()
        };
        Self { code, problem: Box::new(problem) }
    }

    pub fn invalid(field: &str, message: impl ToString) -> Self {
        FieldError::new(field, message).into()
    }

    pub fn not_found<K: Kind>(key: &impl std::fmt::Display) -> Self {
        Self::new(Code::NotFound, format!("There is no {} {key}.", K::NAME))
    }

    /// For a caller with no known token, who is not told Postgres' own words.
    pub fn database_away() -> Self {
        Self::new(Code::DatabaseAway, "This server cannot reach its database.")
    }

    pub fn shutting_down() -> Self {
        Self::new(Code::ShuttingDown, "This server is stopping. Try again, or try another server.")
    }

    /// The cause goes to the log and not to the caller.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(
            Code::Internal,
            "The server hit a fault. Its log has the cause, under this reply's x-request-id.",
        )
    }
}

impl From<FieldError> for ApiError {
    fn from(error: FieldError) -> Self {
        let mut refusal = Self::new(Code::Invalid, error.to_string());
        refusal.problem.errors.push(error);
        refusal
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Invalid(error) => return error.into(),
            Refusal::Claimed { .. } => Code::HeldByRoll,
            Refusal::Owned(_) => Code::Owned,
            Refusal::Frozen(_) => Code::Frozen,
            Refusal::NoGoodRelease | Refusal::NothingToRunFrom(_) => Code::NoGoodRelease,
            Refusal::BelowFloor(_) => Code::BelowFloor,
            Refusal::NotRestartable(_) | Refusal::NotMovable(_) => Code::WrongPhase,
            Refusal::Stateful(_) => Code::Stateful,
            Refusal::NoSpareNode(_) => Code::NoSpareNode,
            Refusal::HookLost(_) => Code::HookLost,
            Refusal::TooMany(_) => Code::TooManyRequests,
        };
        Self::new(code, refusal.to_string())
    }
}

impl From<KeyError> for ApiError {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::NoKey | KeyError::Unknown(_) | KeyError::File(_) => {
                Self::new(Code::NoSecretKey, error.to_string())
            }
            KeyError::Damaged(_) => Self::new(Code::SecretLost, error.to_string()),
        }
    }
}

impl From<Unreadable> for ApiError {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Syntax(cause) => {
                Self::new(Code::Unreadable, format!("The body cannot be read: {cause}."))
            }
            Unreadable::DuplicateKey(error) => error.into(),
        }
    }
}

impl From<&Damage> for ApiError {
    fn from(damage: &Damage) -> Self {
        Self::new(
            Code::UnreadableRow,
            format!("Refused, because {damage}. Use a newer server, or mend the row."),
        )
    }
}

impl From<WatchError> for ApiError {
    fn from(error: WatchError) -> Self {
        match error {
            WatchError::Expired => Self::new(
                Code::HistoryGone,
                "History does not cover that revision. List again, or watch without since, to get the present state.",
            ),
            WatchError::Store(error) => error.into(),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        if !error.is_outage() {
            return Self::internal(error);
        }
        Self::new(
            Code::DatabaseAway,
            format!("Try again shortly: {error}. If this was a write, it may or may not have been made."),
        )
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.code.status();
        let body = serde_json::json!(self.problem).to_string() + "\n";
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], body).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            // On a 408 it keeps `curl --retry` from backing off for minutes between two waits.
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
