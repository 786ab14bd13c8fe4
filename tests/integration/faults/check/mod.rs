//! The checkers. Each is a plain function from a history to the violations in it.

pub mod fence;
pub mod floor;
pub mod progress;
pub mod reads;
pub mod room;
pub mod runs;
pub mod visits;
pub mod watches;
pub mod writes;

use super::history::History;

pub fn all(history: &History) -> Vec<String> {
    [
        history.replies.surprises.clone(),
        writes::check(history),
        reads::check(history),
        watches::check(history),
        runs::check(history),
        visits::check(history),
        floor::check(&history.log),
        room::check(&history.log),
        fence::check(&history.log),
        progress::check(history),
    ]
    .concat()
}
