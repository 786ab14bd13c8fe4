//! A stored object of any kind, for the code that handles all kinds alike.

use std::sync::Arc;

use imbl::OrdMap;
use serde::Serialize;

use crate::model::{
    self, AuditEvent, Audited, Declared, Facets, Fleet, Kind, Meta, Revision, for_each_stored_kind,
};

/// A kind that is in the list of kinds. It is never implemented by hand.
pub(crate) trait Stored: Declared {
    fn table(fleet: &Fleet) -> &OrdMap<Self::Key, Arc<Self>>;
    fn table_mut(fleet: &mut Fleet) -> &mut OrdMap<Self::Key, Arc<Self>>;
    fn record(this: Arc<Self>) -> Record;
    fn from_record(record: &Record) -> Option<&Arc<Self>>;
}

macro_rules! declare_record {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        /// A stored object of any kind, or an entry of the audit log.
        #[derive(Debug, Clone, PartialEq)]
        pub(crate) enum Record {
            $($kind(Arc<model::$kind>),)*
            Event(Arc<AuditEvent>),
        }

        $(impl Stored for model::$kind {
            fn table(fleet: &Fleet) -> &OrdMap<Self::Key, Arc<Self>> {
                &fleet.$table
            }

            fn table_mut(fleet: &mut Fleet) -> &mut OrdMap<Self::Key, Arc<Self>> {
                &mut fleet.$table
            }

            fn record(this: Arc<Self>) -> Record {
                Record::$kind(this)
            }

            fn from_record(record: &Record) -> Option<&Arc<Self>> {
                if let Record::$kind(this) = record { Some(this) } else { None }
            }
        })*

        impl Record {
            pub fn row(&self) -> &dyn Row {
                match self {
                    $(Self::$kind(object) => object.as_ref(),)*
                    Self::Event(event) => event.as_ref(),
                }
            }

            pub fn stamp(&mut self, revision: Revision) {
                match self {
                    $(Self::$kind(object) => Arc::make_mut(object).stamp(revision),)*
                    Self::Event(event) => Arc::make_mut(event).stamp(revision),
                }
            }

            /// Reads a row as it was written, with its pending parts still open. `None` for an unknown kind.
            pub fn decode(kind: &str, body: &str, memo: Option<&str>) -> Option<serde_json::Result<Self>> {
                match kind {
                    $(model::$kind::NAME => Some(decode_as::<model::$kind>(body, memo)),)*
                    AuditEvent::KIND => Some(serde_json::from_str(body).map(Self::Event)),
                    _ => None,
                }
            }
        }
    };
}
for_each_stored_kind!(declare_record);

fn decode_as<K: Stored>(body: &str, stored_memo: Option<&str>) -> serde_json::Result<Record> {
    let mut object: K = serde_json::from_str(body)?;
    if let (Some(memo), Some(json)) = (object.memo_mut(), stored_memo) {
        *memo = serde_json::from_str(json)?;
    }
    Ok(K::record(Arc::new(object)))
}

/// A kind's declaration, in a form that needs no type parameter.
pub(crate) trait Row {
    fn kind(&self) -> &'static str;
    fn key_text(&self) -> String;
    fn row_meta(&self) -> &Meta;
    fn row_facets(&self) -> Facets;
    fn json(&self) -> String;
    fn memo_json(&self) -> Option<String>;
    fn audit_summary(&self) -> Option<String>;
    fn audit_of(&self, field: &str) -> Audited;
}

impl<K: Stored> Row for K {
    fn kind(&self) -> &'static str {
        K::NAME
    }

    fn key_text(&self) -> String {
        self.key().to_string()
    }

    fn row_meta(&self) -> &Meta {
        self.meta()
    }

    fn row_facets(&self) -> Facets {
        self.facets()
    }

    fn json(&self) -> String {
        to_json(self)
    }

    fn memo_json(&self) -> Option<String> {
        self.memo().map(to_json)
    }

    fn audit_summary(&self) -> Option<String> {
        Declared::audit_summary(self)
    }

    fn audit_of(&self, field: &str) -> Audited {
        <K as Declared>::audit_of(field)
    }
}

pub(in crate::model) fn to_json(value: &impl Serialize) -> String {
    // Room for most rows, which spares them being copied as they grow.
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("model types have text keys and serialise without error");
    String::from_utf8(json).expect("JSON is UTF-8")
}
