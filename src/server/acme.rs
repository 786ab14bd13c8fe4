//! The options that let servers get certificates for routes. Without them, no authority is ever asked.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use url::Url;

use crate::client::read_text;
use crate::farm::Authority;

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates for routes with `tls: auto` (give every server the same)")]
pub(super) struct AcmeArgs {
    /// The authority's ACME directory, such as https://acme-v02.api.letsencrypt.org/directory
    #[arg(long, env = "ROLLFARM_ACME_DIRECTORY", value_name = "URL")]
    acme_directory: Option<Url>,
    /// Accept that authority's terms of service, which its directory links to
    #[arg(long, env = "ROLLFARM_ACME_ACCEPT_TERMS", value_parser = clap::builder::BoolishValueParser::new())]
    acme_accept_terms: bool,
    /// An address at which the authority can reach you. It is given once, when the account is made
    #[arg(long, env = "ROLLFARM_ACME_EMAIL", value_name = "ADDRESS", requires = "acme_directory")]
    acme_email: Option<String>,
    /// Trust only the authorities in this PEM file for the directory's own certificate [default: the system's]
    #[arg(long, env = "ROLLFARM_ACME_CA_CERT", value_name = "FILE", requires = "acme_directory")]
    acme_ca_cert: Option<PathBuf>,
}

impl AcmeArgs {
    pub fn authority(&self, system_roots: Option<&[reqwest::Certificate]>) -> Result<Option<Authority>> {
        let Some(directory) = &self.acme_directory else { return Ok(None) };
        ensure!(directory.scheme() == "https", "--acme-directory must be an https:// URL");
        ensure!(
            self.acme_accept_terms,
            "read the terms of service that {directory} links to, and add --acme-accept-terms"
        );
        let roots = match &self.acme_ca_cert {
            Some(file) => {
                let pem = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
                let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes())
                    .ok()
                    .filter(|roots| !roots.is_empty());
                Some(roots.with_context(|| format!("{} holds no certificate in PEM", file.display()))?)
            }
            None => system_roots.map(<[_]>::to_vec),
        };
        Ok(Some(Authority { directory: directory.to_string(), email: self.acme_email.clone(), roots }))
    }
}
