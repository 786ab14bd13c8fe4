//! Which route may have a host, a path or a port.

use crate::model::{App, FieldError, Fleet, Route};

/// Below this, a port belongs to the host's own services.
const FIRST_OPEN_PORT: u16 = 1024;

/// Refuses a route that would take requests from another. `owns` says whose apps the caller may change.
///
/// A longer path wins, so any route on a host can take requests from that host's others. Only someone who
/// owns them may add one. What `before` had already was allowed then.
pub(crate) fn check(
    fleet: &Fleet,
    route: &Route,
    before: Option<&Route>,
    owns: impl Fn(&App) -> bool,
    is_admin: bool,
) -> Result<(), FieldError> {
    let spec = &route.spec;
    let is_new_port = before.is_none_or(|before| before.spec.tcp_port != spec.tcp_port);
    if is_new_port && !is_admin && spec.tcp_port.is_some_and(|port| port < FIRST_OPEN_PORT) {
        return Err(FieldError::new(
            "tcp_port",
            format!("only an admin can give a route a port below {FIRST_OPEN_PORT}"),
        ));
    }
    let had = |host| {
        before.is_some_and(|before| {
            before.spec.prefix() == spec.prefix() && before.spec.all_hosts().any(|own| own == host)
        })
    };
    // A host's routes share one certificate, so choosing that is as much as taking the host.
    let has_same_tls = before.is_some_and(|before| before.spec.tls == spec.tls);
    for other in fleet.routes.values().filter(|other| other.name != route.name) {
        let name = &other.name;
        if let Some(port) = spec.tcp_port.filter(|port| other.spec.tcp_port == Some(*port)) {
            return Err(FieldError::new("tcp_port", format!("the route {name} has port {port}")));
        }
        for host in spec.all_hosts() {
            let field = if spec.hosts.contains(host) { "hosts" } else { "preview_hosts" };
            if spec.prefix() == other.spec.prefix() && other.spec.all_hosts().any(|taken| taken == host) {
                return Err(FieldError::new(field, format!("the route {name} has {host}{}", spec.prefix())));
            }
            let is_kept = had(host) && has_same_tls;
            if let Some(taken) = other
                .spec
                .all_hosts()
                .find(|taken| taken.overlaps(host))
                .filter(|_| !is_kept && !owns(&other.app))
            {
                let message = format!(
                    "the route {name} of the app {} has {taken}: only a token for both apps can share it",
                    other.app
                );
                return Err(FieldError::new(field, message));
            }
        }
    }
    Ok(())
}
