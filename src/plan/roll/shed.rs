//! Rule 1: once a surge pod is available, an old pod makes way for it.

use super::flight::Flight;
use super::{Step, TARGET};
use crate::plan::repair;

pub(super) fn shed(step: &mut Step<'_>) {
    let most = step.limits.base + Flight::of(step).count();
    repair::stop_while(&mut step.crew, |group| group != TARGET, |crew| crew.total() > most);
}
