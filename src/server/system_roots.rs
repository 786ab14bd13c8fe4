//! Keeping the system's certificate authorities out of a database's TLS.
//!
//! libpq trusts only the authority that `sslrootcert` names. sqlx trusts the system's beside it, so anyone with
//! a certificate from a public authority would pass `verify-ca`. It has no option for that, but it finds them
//! through two variables.

use reqwest::Certificate;
use rustls::RootCertStore;

/// Hides them from the rest of this process, and returns them for the clients that do need them.
///
/// # Safety
/// The process must have no other thread.
pub(super) unsafe fn hide() -> Vec<Certificate> {
    let found = rustls_native_certs::load_native_certs().certs;
    // SAFETY: no other thread can be reading the environment.
    unsafe {
        std::env::set_var("SSL_CERT_FILE", "/dev/null");
        std::env::remove_var("SSL_CERT_DIR");
    }
    // reqwest would refuse them all for one that is malformed.
    let usable = found.into_iter().filter(|root| RootCertStore::empty().add(root.clone()).is_ok());
    usable.filter_map(|root| Certificate::from_der(&root).ok()).collect()
}
