//! Why a wish is not taken.

use crate::model::{FieldError, Parent, Rc, RcId, RollId};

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
    /// These two each have a whole sentence.
    BelowFloor(String),
    NotRestartable(String),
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
