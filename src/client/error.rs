//! What can go wrong with a call.

use std::time::Duration;

use rustls::CertificateError;

use crate::model::Problem;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed: a bad setting, a server that could not be reached, or the server's refusal.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Setting(String),
    #[error("cannot reach {server}: {why}")]
    NotConnected { server: String, why: String },
    #[error("cannot reach {server}: {why}")]
    CertificateRefused { server: String, why: String },
    #[error("lost the connection to {server}: {why}")]
    Cut { server: String, why: String },
    #[error("{server} was silent for {}", humantime::format_duration(*waited))]
    Silent { server: String, waited: Duration },
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    #[error("cannot read the reply from {server}; is it a Rollfarm server?")]
    Unreadable { server: String, source: Source },
}

impl Error {
    /// The server's account of its refusal. Match on its `code`.
    pub fn problem(&self) -> Option<&Problem> {
        match &self.0 {
            Cause::Refused(problem) => Some(problem),
            _ => None,
        }
    }

    /// The HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        self.problem().map(|problem| problem.status)
    }

    /// Whether the server, the way to it or its database is at fault, so that the same call may work later.
    pub fn is_transient(&self) -> bool {
        match &self.0 {
            Cause::NotConnected { .. }
            | Cause::CertificateRefused { .. }
            | Cause::Cut { .. }
            | Cause::Silent { .. } => true,
            Cause::Refused(problem) => {
                let is_from_a_proxy = problem.code.is_empty();
                matches!(problem.status, 429 | 502..=504) || (is_from_a_proxy && problem.status >= 500)
            }
            Cause::Setting(_) | Cause::Unreadable { .. } => false,
        }
    }

    /// Whether it is a server's own fault, or an answer that no Rollfarm server gives, such as a proxy's
    /// error page. Neither says anything about what was asked for.
    pub(crate) fn is_fault_of_server_or_proxy(&self) -> bool {
        match &self.0 {
            Cause::Refused(problem) => problem.status >= 500 || problem.code.is_empty(),
            Cause::Unreadable { source, .. } => {
                source.downcast_ref().is_some_and(|error: &serde_json::Error| !error.is_data())
            }
            _ => false,
        }
    }

    /// Whether the request is known not to have left this host.
    pub(crate) fn was_never_sent(&self) -> bool {
        matches!(self.0, Cause::NotConnected { .. } | Cause::CertificateRefused { .. })
    }

    pub(crate) fn found_no_server(&self) -> bool {
        matches!(self.0, Cause::NotConnected { .. })
    }

    pub(super) fn is_silence(&self) -> bool {
        matches!(self.0, Cause::Silent { .. })
    }

    pub(super) fn setting(message: impl Into<String>) -> Self {
        Self(Cause::Setting(message.into()))
    }

    pub(super) fn transport(server: &str, error: &reqwest::Error) -> Self {
        let why = root_cause(error);
        if !error.is_connect() {
            return Self::cut(server, why);
        }
        let server = server.to_owned();
        Self(match certificate_fault(error) {
            Some(fault) => Cause::CertificateRefused { server, why: with_advice(fault, why) },
            None => Cause::NotConnected { server, why },
        })
    }

    pub(super) fn cut(server: &str, why: impl Into<String>) -> Self {
        Self(Cause::Cut { server: server.to_owned(), why: why.into() })
    }

    pub(super) fn silent(server: &str, waited: Duration) -> Self {
        Self(Cause::Silent { server: server.to_owned(), waited })
    }

    pub(super) fn unreadable(server: &str, source: impl Into<Source>) -> Self {
        Self(Cause::Unreadable { server: server.to_owned(), source: source.into() })
    }

    /// A proxy's error page is no `Problem`, so one with an empty code stands in for it.
    pub(super) fn refused(server: &str, status: reqwest::StatusCode, body: &[u8]) -> Self {
        let problem = serde_json::from_slice(body).unwrap_or_else(|_| Problem {
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            detail: format!("{server} answered {status}, and not as a Rollfarm server does"),
            ..Problem::default()
        });
        Self(Cause::Refused(Box::new(problem)))
    }
}

fn certificate_fault<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a CertificateError> {
    if let Some(rustls::Error::InvalidCertificate(fault)) = error.downcast_ref() {
        return Some(fault);
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>() {
        Some(io_error) => certificate_fault(io_error.get_ref()?),
        None => certificate_fault(error.source()?),
    }
}

fn with_advice(fault: &CertificateError, why: String) -> String {
    match fault {
        CertificateError::UnknownIssuer => {
            format!(
                "{why}; if its certificate is from an authority of your own, give that one's with --ca-cert"
            )
        }
        // rustls has no variant for this fault, and passes on its verifier's name for it.
        CertificateError::Other(_) if why.contains("CaUsedAsEndEntity") => {
            "its certificate is an authority's, and not a server's: make one with basicConstraints=CA:FALSE"
                .to_owned()
        }
        _ => why,
    }
}

/// The outer layers of a transport error only repeat that a request failed.
pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
