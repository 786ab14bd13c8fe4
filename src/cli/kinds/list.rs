//! The kinds as values, for when a user or a reply chooses one. All of it is made from the model's list.

use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::{CliKind, FileRules, OnKind};
use crate::client::Client;
use crate::model::{self, Meta, Object, ParseError};

macro_rules! declare_kinds {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        /// A kind, as a command's argument names it.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum KindName {
            $($kind),*
        }

        impl KindName {
            const ALL: &[Self] = &[$(Self::$kind),*];

            /// Runs the command with the type that this names.
            pub async fn dispatch(self, command: &impl OnKind, client: &Client) -> anyhow::Result<()> {
                // Boxed, or all kinds' futures would be compiled into one huge function, which takes far longer.
                let running: futures_util::future::LocalBoxFuture<'_, _> = match self {
                    $(Self::$kind => Box::pin(command.run_on::<model::$kind>(client))),*
                };
                running.await
            }

            fn constants(self) -> Constants {
                match self {
                    $(Self::$kind => Constants::of::<model::$kind>()),*
                }
            }
        }

        impl Summary {
            /// `None` for a kind from a later version.
            pub fn of(object: &Object) -> Option<Self> {
                match object {
                    $(Object::$kind(object) => Some(Self::of_kind::<model::$kind>(object)),)*
                    Object::Unrecognized => None,
                }
            }
        }
    };
}

crate::model::for_each_kind!(declare_kinds);

/// What a kind's traits say of it, without its type.
#[derive(Clone, Copy)]
struct Constants {
    name: &'static str,
    collection: &'static str,
    title: &'static str,
    spellings: &'static [&'static str],
    place_in_help: u8,
    in_files: Option<FileRules>,
    parse_key: fn(&str) -> Result<String, ParseError>,
}

impl Constants {
    fn of<K: CliKind>() -> Self {
        Self {
            name: K::NAME,
            collection: K::COLLECTION,
            title: K::TITLE,
            spellings: K::SPELLINGS,
            place_in_help: K::PLACE_IN_HELP,
            in_files: K::IN_FILES,
            parse_key: |text| Ok(text.parse::<K::Key>()?.to_string()),
        }
    }

    fn possible_value(&self) -> Option<PossibleValue> {
        let (shown, others) = self.spellings.split_first()?;
        Some(PossibleValue::new(shown).aliases(others))
    }
}

impl KindName {
    /// The value of its `kind` field.
    pub fn wire_name(self) -> &'static str {
        self.constants().name
    }
}

impl ValueEnum for KindName {
    fn value_variants<'a>() -> &'a [Self] {
        static IN_HELP_ORDER: LazyLock<Vec<KindName>> = LazyLock::new(|| {
            let mut kinds = KindName::ALL.to_vec();
            kinds.sort_by_key(|kind| kind.constants().place_in_help);
            kinds
        });
        &IN_HELP_ORDER
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        self.constants().possible_value()
    }
}

/// A kind that a file can hold.
#[derive(Clone, Copy)]
pub struct FileKind {
    constants: Constants,
    pub rules: FileRules,
}

impl FileKind {
    /// In the order in which `apply` sends them, but with the secret ones last.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<FileKind>> = LazyLock::new(|| {
            let constants = KindName::value_variants().iter().map(|kind| kind.constants());
            let mut kinds: Vec<_> = constants
                .filter_map(|constants| Some(FileKind { constants, rules: constants.in_files? }))
                .collect();
            kinds.sort_by_key(|kind| (kind.rules.is_secret, kind.rules.turn));
            kinds
        });
        &ALL
    }

    /// The value of its `kind` field.
    pub fn wire_name(&self) -> &'static str {
        self.constants.name
    }

    pub fn title(&self) -> &'static str {
        self.constants.title
    }

    pub fn collection(&self) -> &'static str {
        self.constants.collection
    }

    /// An object's name as the API spells it, if it is a valid one for this kind.
    pub fn parse_name(&self, text: &str) -> Result<String, ParseError> {
        (self.constants.parse_key)(text)
    }
}

impl ValueEnum for FileKind {
    fn value_variants<'a>() -> &'a [Self] {
        Self::all()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.constants.possible_value()?.aliases(self.rules.export_spellings))
    }
}

/// What can be said of an object of any kind.
pub struct Summary {
    pub kind: &'static str,
    pub key: String,
    pub short_name: String,
    pub meta: Meta,
    /// The cells of its row that follow its name, each with its heading.
    pub cells: Vec<(&'static str, String)>,
}

impl Summary {
    fn of_kind<K: CliKind>(object: &K) -> Self {
        Self {
            kind: K::NAME,
            key: object.key().to_string(),
            short_name: object.short_name(),
            meta: *object.meta(),
            cells: K::COLUMNS.iter().copied().zip(object.row()).skip(1).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_answers_to_its_name_and_its_collection_in_the_api() {
        for &kind in KindName::ALL {
            let Constants { name, collection, .. } = kind.constants();
            for spelling in [name, collection] {
                assert!(KindName::from_str(spelling, false) == Ok(kind), "{spelling}");
            }
        }
    }
}
