//! When a route's certificate is ordered, and what is stored of each try.

use crate::model::{CertificateOrder, OrderFailure, Route, RouteCertificate, Span, Time, Tls};

/// Let's Encrypt allows five failures an hour for a name, and these pauses keep to four.
const PAUSES: [Span; 5] = [
    Span::from_secs(60),
    Span::from_secs(300),
    Span::from_secs(1200),
    Span::from_secs(3600),
    Span::from_secs(4 * 3600),
];

/// What a route with `tls: auto` needs from this directory.
pub(crate) fn order_for(route: &Route, directory: &str) -> Option<CertificateOrder> {
    let mut hosts: Vec<_> = route.spec.all_hosts().cloned().collect();
    hosts.sort();
    (route.spec.tls == Some(Tls::Auto)).then(|| CertificateOrder { directory: directory.to_owned(), hosts })
}

/// A part of the way through a certificate's life, in sixths.
pub(super) fn after_sixths(certificate: &RouteCertificate, sixths: i64) -> Time {
    certificate.starts_at
        + Span::from_micros((certificate.expires_at - certificate.starts_at).micros() / 6 * sixths)
}

/// Whether the certificate that it has, if any, is for this order.
pub(super) fn is_filled(route: &Route, order: &CertificateOrder) -> bool {
    route.status.certificate.is_some()
        && route.memo.ordered.as_ref().is_some_and(|ordered| {
            ordered.directory == order.directory
                && order.hosts.iter().all(|host| ordered.hosts.contains(host))
        })
}

/// A certificate is renewed after two thirds of its life, however long that is.
pub(crate) fn is_due(route: &Route, order: &CertificateOrder, now: Time) -> bool {
    let is_old =
        route.status.certificate.as_ref().is_some_and(|certificate| after_sixths(certificate, 4) <= now);
    (is_old || !is_filled(route, order))
        && failure_of(route, order).is_none_or(|failure| failure.next_try <= now)
}

pub(super) fn failure_of<'a>(route: &'a Route, order: &CertificateOrder) -> Option<&'a OrderFailure> {
    route.memo.failure.as_ref().filter(|failure| failure.order == *order)
}

pub(crate) fn note_failure(route: &mut Route, order: CertificateOrder, cause: String, now: Time) {
    let earlier = failure_of(route, &order).map_or(0, |failure| failure.count);
    let next_try = now + PAUSES[(earlier as usize).min(PAUSES.len() - 1)];
    route.memo.failure = Some(OrderFailure { order, cause, count: earlier.saturating_add(1), next_try });
    route.memo.challenges.clear();
}
