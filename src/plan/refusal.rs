//! Why a wish is not taken.

use std::fmt;

use crate::model::{FieldError, Name, Parent, Rc, RcId, RollId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Refusal {
    Invalid(FieldError),
    /// An unfinished roll has claimed the RC.
    Claimed {
        rc: RcId,
        roll: RollId,
    },
    Owned(Parent),
    /// With the freeze's own explanation.
    Frozen(String),
    NoGoodRelease,
    /// Each text here is a whole sentence.
    BelowFloor(String),
    NotRestartable(String),
    NotMovable(String),
    Stateful(String),
    NoSpareNode(String),
    /// The deployment has no good release.
    NothingToRunFrom(Name),
    HookLost(String),
    TooMany(String),
}

impl From<FieldError> for Refusal {
    fn from(error: FieldError) -> Self {
        Self::Invalid(error)
    }
}

impl Refusal {
    /// Refuses an RC that something else decides about.
    pub fn unless_free(rc: &Rc) -> Result<(), Self> {
        match (&rc.owner, rc.status.roll) {
            (Some(parent), _) => Err(Self::Owned(parent.clone())),
            (None, Some(roll)) => Err(Self::Claimed { rc: rc.id, roll }),
            (None, None) => Ok(()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => write!(f, "It cannot be done ({error})."),
            Self::Claimed { rc, roll } => {
                write!(f, "Roll {roll} holds RC {rc}. Wait for it to finish, or cancel it.")
            }
            Self::Owned(parent) => write!(f, "It belongs to the {parent}. Change that instead."),
            Self::NoGoodRelease => f.write_str(
                "No earlier version has been seen to work. Name a release by its number, or apply a fix.",
            ),
            Self::NothingToRunFrom(name) => write!(
                f,
                "The deployment {name} has no good release to run from: none has had a healthy pod. See `rollfarm status {name}`."
            ),
            Self::Frozen(why)
            | Self::BelowFloor(why)
            | Self::NotRestartable(why)
            | Self::NotMovable(why)
            | Self::Stateful(why)
            | Self::NoSpareNode(why)
            | Self::HookLost(why)
            | Self::TooMany(why) => f.write_str(why),
        }
    }
}
