//! Reading a certificate and its key from PEM, for servers and proxies alike.

use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

use crate::model::{Host, Time};

/// No message quotes the parser, whose own words can hold a line of the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("it holds no certificate in PEM")]
    NoCertificate,
    #[error("it holds no unencrypted private key in PEM")]
    NoKey,
    #[error("the key does not fit the first certificate")]
    OtherKey,
    #[error("the certificate is not for {0}")]
    OtherHost(Host),
    #[error("the certificate expired at {}", .0.brief())]
    Expired(Time),
}

pub(crate) struct Certificate {
    pub signer: Arc<CertifiedKey>,
    pub starts_at: Time,
    pub expires_at: Time,
}

impl Certificate {
    /// A file that was saved with a byte order mark reads the same.
    pub fn read(chain: &[u8], key: &[u8]) -> Result<Self, Unusable> {
        let [chain, key] = [chain, key].map(|pem| encoding_rs::UTF_8.decode(pem).0.into_owned());
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
        let parsed = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        let validity = parsed.ok_or(Unusable::NoCertificate)?.1.validity().clone();
        let [starts_at, expires_at] = [validity.not_before, validity.not_after]
            .map(|time| Time::from_unix_micros(time.timestamp().saturating_mul(1_000_000)));
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| Unusable::NoKey)?;
        let signer = CertifiedKey::from_der(chain, key, &crate::http_client::crypto())
            .map_err(|_| Unusable::OtherKey)?;
        Ok(Self { signer: Arc::new(signer), starts_at, expires_at })
    }

    pub fn covers(&self, host: &Host) -> bool {
        // No certificate is likely to name this label itself, so only a wildcard matches it.
        let name = host.as_str().replacen('*', "any-name-at-all", 1).replace(['[', ']'], "");
        let leaf = self.signer.cert.first().and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
        leaf.zip(ServerName::try_from(name).ok())
            .is_some_and(|(leaf, name)| verify_server_name(&leaf, &name).is_ok())
    }

    pub fn check_serves<'a>(
        &self,
        mut hosts: impl Iterator<Item = &'a Host>,
        now: Time,
    ) -> Result<(), Unusable> {
        match hosts.find(|host| !self.covers(host)) {
            Some(host) => Err(Unusable::OtherHost(host.clone())),
            None if self.expires_at <= now => Err(Unusable::Expired(self.expires_at)),
            None => Ok(()),
        }
    }
}
