//! Finding the primary among a URL's hosts, and saying why a host cannot be used.

use parking_lot::Mutex;
use rustls::CertificateError;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{Connection, PgConnection, Row};

use super::StoreError;
use super::connection::{Job, QUICK, within};

const OLDEST_POSTGRES: u32 = 14;

pub(crate) struct Route {
    hosts: Vec<PgConnectOptions>,
    /// Whether a host that offers no TLS is spoken to in plain text, although its options demand TLS.
    tls_is_optional: bool,
    /// The place of the host that last worked, and the options with which it did.
    last_good: Mutex<(usize, PgConnectOptions)>,
}

impl From<PgConnectOptions> for Route {
    fn from(host: PgConnectOptions) -> Self {
        Self::new(vec![host], false)
    }
}

impl Route {
    /// There must be at least one host.
    pub(super) fn new(hosts: Vec<PgConnectOptions>, tls_is_optional: bool) -> Self {
        // A pooler refuses start-up parameters that it does not know.
        let hosts: Vec<_> = hosts.into_iter().map(|host| host.extra_float_digits(None)).collect();
        Self { last_good: Mutex::new((0, hosts[0].clone())), hosts, tls_is_optional }
    }

    /// For the pools, which open their connections themselves.
    pub(super) fn last_good(&self, job: Job) -> PgConnectOptions {
        self.last_good.lock().1.clone().application_name(job.application_name())
    }

    /// Whether connecting again could change [`Route::last_good`].
    pub(super) fn has_alternatives(&self) -> bool {
        self.hosts.len() > 1 || self.tls_is_optional
    }

    /// Tries each host once, from the one that last worked.
    pub(super) async fn connect(&self, job: Job) -> Result<PgConnection, StoreError> {
        let first = self.last_good.lock().0;
        let mut failure = StoreError::Standby;
        for index in (first..self.hosts.len()).chain(0..first) {
            match self.connect_to(&self.hosts[index], job).await {
                Ok((connection, options)) => {
                    *self.last_good.lock() = (index, options);
                    return Ok(connection);
                }
                // A standby or a host that is down is to be expected among several, so a refusal says more.
                Err(StoreError::Standby) => {}
                Err(error) if failure.is_outage() => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    async fn connect_to(
        &self,
        host: &PgConnectOptions,
        job: Job,
    ) -> Result<(PgConnection, PgConnectOptions), StoreError> {
        // Setting the mode makes sqlx read the certificates' files again, so that they can be renewed.
        let mut options = host.clone().ssl_mode(host.get_ssl_mode()).application_name(job.application_name());
        let connecting = async {
            match PgConnection::connect_with(&options).await {
                Err(error) if self.tls_is_optional && offers_no_tls(&error) => {
                    options = options.clone().ssl_mode(PgSslMode::Disable);
                    PgConnection::connect_with(&options).await
                }
                result => result,
            }
        };
        let connected = tokio::time::timeout(QUICK, connecting).await;
        let silent =
            |_| StoreError::Away(format!("{} did not answer within {}s", place(host), QUICK.as_secs()));
        let mut connection = connected.map_err(silent)?.map_err(|error| explain(host, error))?;
        if let Some(major) = connection.server_version_num().map(|number| number / 10_000)
            && major < OLDEST_POSTGRES
        {
            return Err(StoreError::Unusable(format!(
                "{} runs PostgreSQL {major}, and Rollfarm needs {OLDEST_POSTGRES} or newer",
                place(host)
            )));
        }
        if within(QUICK, is_standby(&mut connection)).await? {
            return Err(StoreError::Standby);
        }
        Ok((connection, options))
    }
}

/// A standby grants advisory locks and answers reads, so it would look like a working database.
pub(super) async fn is_standby(connection: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::raw_sql("SELECT pg_is_in_recovery()").fetch_one(connection).await?.try_get(0)
}

fn place(host: &PgConnectOptions) -> String {
    let name = host.get_socket().map_or_else(|| host.get_host().to_owned(), |dir| dir.display().to_string());
    format!("{name} (port {})", host.get_port())
}

/// sqlx has no type for this error.
fn offers_no_tls(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Tls(cause) if cause.to_string() == "server does not support TLS")
}

/// A handshake that fails comes as an error of I/O, which would pass for an outage.
fn explain(host: &PgConnectOptions, error: sqlx::Error) -> StoreError {
    let place = place(host);
    match &error {
        _ if offers_no_tls(&error) => {
            StoreError::Unusable(format!("{place} offers no TLS, which the URL or PGSSLMODE demands"))
        }
        sqlx::Error::Tls(cause) | sqlx::Error::Configuration(cause) => {
            StoreError::Unusable(match cause.downcast_ref() {
                Some(rustls::Error::InvalidCertificate(fault)) => {
                    format!("the sslcert or sslrootcert for {place} {}", describe(fault))
                }
                _ => format!("the sslrootcert, sslcert or sslkey for {place} cannot be used: {cause}"),
            })
        }
        sqlx::Error::Io(cause) => match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(fault)) => {
                StoreError::Unusable(format!("the certificate of {place} {}", describe(fault)))
            }
            Some(fault) => StoreError::Unusable(format!("TLS with {place} failed: {fault}")),
            None => StoreError::Away(format!("cannot connect to {place}: {cause}")),
        },
        _ => error.into(),
    }
}

fn describe(fault: &CertificateError) -> String {
    // rustls hands these on from webpki without a type of its own.
    let is =
        |name: &str| matches!(fault, CertificateError::Other(other) if format!("{other:?}").contains(name));
    match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "is not signed by a trusted authority: name the right one's file in sslrootcert".to_owned()
        }
        _ if is("UnsupportedCertVersion") => {
            "is of X.509 version 1, which Rollfarm cannot read: issue it again with a subjectAltName, \
             which makes it version 3"
                .to_owned()
        }
        _ if is("CaUsedAsEndEntity") => {
            "is marked as an authority's, so it cannot be checked as a server's: issue it again with \
             basicConstraints=CA:FALSE"
                .to_owned()
        }
        _ => format!("is refused: {fault}"),
    }
}
