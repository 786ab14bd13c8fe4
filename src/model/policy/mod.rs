//! Who may see what of an object, and what of it goes into the audit log.
//!
//! Each kind declares both, with the types here. The API only applies what is declared.

mod redaction;

use std::sync::{Arc, LazyLock};

use crate::model::{self, AuditEvent, Declared, Record, Role, Stored, for_each_kind, for_each_stored_kind};

/// What a token that reads the cluster sees of an object whose app is not its own.
pub(crate) enum ViewersSee<K> {
    /// Neither the object nor the events about it.
    Nothing,
    Everything,
    /// What the function leaves of it. It returns `None` for an object with nothing to hide.
    Only(fn(&K) -> Option<K>),
}

/// What the audit log, which viewers read, says of a change to a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audited {
    Nothing,
    /// That it changed.
    Name,
    /// What it was, and what it is now.
    Values,
}

/// Who may read one kind.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Access {
    pub kind: &'static str,
    pub is_watchable: bool,
    /// Viewers, releasers and deployers.
    pub is_open_to_viewers: bool,
    is_open_to_agents: bool,
}

impl Access {
    const EVENTS: Self = Self {
        kind: AuditEvent::KIND,
        is_watchable: true,
        is_open_to_viewers: true,
        is_open_to_agents: false,
    };

    pub const fn of<K: Declared>() -> Self {
        Self {
            kind: K::NAME,
            is_watchable: K::IS_WATCHABLE,
            is_open_to_viewers: !matches!(K::VIEWERS_SEE, ViewersSee::Nothing),
            is_open_to_agents: K::AGENTS_SEE_THEIR_OWN,
        }
    }

    /// The roles besides `admin`.
    pub const fn readers(self) -> &'static [Role] {
        match (self.is_open_to_viewers, self.is_open_to_agents) {
            (true, true) => &[Role::Deployer, Role::Releaser, Role::Viewer, Role::Node],
            (true, false) => &[Role::Deployer, Role::Releaser, Role::Viewer],
            (false, true) => &[Role::Node],
            (false, false) => &[],
        }
    }

    pub fn allows(self, role: Role) -> bool {
        role == Role::Admin || self.readers().contains(&role)
    }

    pub fn watchable() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|access| access.is_watchable)
    }

    /// The kinds with routes that viewers may read, and so hear of in the audit log.
    pub fn kinds_open_to_viewers() -> &'static [&'static str] {
        static KINDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
            let open = Access::WITH_ROUTES.iter().filter(|access| access.is_open_to_viewers);
            open.map(|access| access.kind).collect()
        });
        &KINDS
    }
}

macro_rules! list_kinds_with_routes {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        impl Access {
            pub const WITH_ROUTES: &[Self] = &[$(Self::of::<model::$kind>(),)*];
        }
    };
}
for_each_kind!(list_kinds_with_routes);

macro_rules! apply_to_all_kinds {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        impl Access {
            const ALL: &[Self] = &[$(Self::of::<model::$kind>(),)* Self::EVENTS];
        }

        impl Record {
            /// As a viewer sees it, if that differs. Whether a viewer sees it at all is up to [`Access`].
            pub(crate) fn redacted(&self) -> Option<Self> {
                match self {
                    $(Self::$kind(object) => redacted_record(object),)*
                    Self::Event(_) => None,
                }
            }
        }
    };
}
for_each_stored_kind!(apply_to_all_kinds);

fn redacted_record<K: Stored>(object: &Arc<K>) -> Option<Record> {
    match K::VIEWERS_SEE {
        ViewersSee::Only(redact) => redact(object).map(Arc::new).map(K::record),
        ViewersSee::Everything | ViewersSee::Nothing => None,
    }
}
