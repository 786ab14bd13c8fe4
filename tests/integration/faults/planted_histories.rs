//! The other checkers, against the history of a real run in which one thing has been falsified.

use tokio::sync::OnceCell;

use super::check::{self, progress, reads, runs, visits, watches, writes};
use super::cluster::Cluster;
use super::history::{History, Outcome, Replies, Seen, Start};
use super::rollers::APPS;
use super::run::run;

/// A run with no faults, which all these tests share.
async fn sound_history() -> History {
    static RECORDED: OnceCell<History> = OnceCell::const_new();
    let record = async || {
        let history = run(&Cluster::start().await, 1, 0).await;
        assert_eq!(check::all(&history), [""; 0]);
        history
    };
    RECORDED.get_or_init(record).await.clone()
}

/// Through [`check::all`] as well, so that a checker cannot be left out of it.
#[track_caller]
fn assert_caught(checker: fn(&History) -> Vec<String>, history: &History, words: &str) {
    for violations in [checker(history), check::all(history)] {
        assert!(
            violations.iter().any(|violation| violation.contains(words)),
            "no {words:?} in {violations:?}"
        );
    }
}

/// The index of an acknowledged increment, and its version.
fn last_acknowledged(history: &History) -> (usize, u64) {
    let acknowledged =
        history.replies.increments.iter().enumerate().filter_map(|(index, one)| match one.outcome {
            Outcome::Acknowledged { version } => Some((index, version)),
            Outcome::Refused | Outcome::Unknown => None,
        });
    acknowledged.max_by_key(|(_, version)| *version).unwrap()
}

#[tokio::test]
async fn a_lost_write_is_caught() {
    let mut history = sound_history().await;
    let mark = history.replies.increments[last_acknowledged(&history).0].mark.clone();
    history.log.changes.retain(|change| change.object["labels"]["mark"] != mark);
    assert_caught(writes::check, &history, "an acknowledged write is lost");
    assert_caught(writes::check, &history, "the log skips");
    assert_caught(writes::check, &history, "are not those of the log");
}

#[tokio::test]
async fn a_write_that_ignores_its_condition_or_its_refusal_is_caught() {
    let mut history = sound_history().await;
    let (index, _) = last_acknowledged(&history);
    history.replies.increments[index].if_version -= 1;
    assert_caught(writes::check, &history, "overwrote one that it had not seen");
    history.replies.increments[index].outcome = Outcome::Refused;
    assert_caught(writes::check, &history, "a refused write happened");
}

#[tokio::test]
async fn a_creation_that_is_carried_out_twice_is_caught() {
    let mut history = sound_history().await;
    let path = &history.replies.creations[0].path;
    let mut twin = history.log.changes.iter().find(|change| change.path == *path).unwrap().clone();
    twin.path = format!("{path}-twin");
    twin.revision = history.log.changes.len() as u64 + 1;
    history.log.changes.push(twin);
    assert_caught(writes::check, &history, "made 2 objects");
}

#[tokio::test]
async fn a_read_that_is_one_write_behind_is_caught() {
    let mut history = sound_history().await;
    let all = &history.replies.reads;
    // One that began after its version was known gets the answer of the version before.
    let behind = all.iter().filter(|read| read.known >= read.version).find_map(|read| {
        let older = all.iter().filter(|other| other.path == read.path && other.version < read.version);
        Some((read.known, older.max_by_key(|other| other.version)?.clone()))
    });
    let (known, mut read) = behind.unwrap();
    read.known = known;
    history.replies.reads.push(read);
    assert_caught(reads::check, &history, "a stale read");
}

#[tokio::test]
async fn a_dropped_repeated_swapped_or_altered_event_is_caught_in_every_watch() {
    type Falsify = fn(&mut Vec<Seen>, usize, usize);
    let flaws: [(Falsify, &str); 5] = [
        (|events, first, _| _ = events.remove(first), "missed revision"),
        (|events, _, last| _ = events.remove(last), "missed revision"),
        (|events, _, last| events.insert(last, events[last]), "repeated or went back"),
        (|events, first, last| events.swap(first, last), "repeated or went back"),
        (
            |events, first, _| {
                events[first] =
                    Seen::Change { revision: events[first].revision(), is_delete: false, digest: 0 }
            },
            "in place of",
        ),
    ];
    let mut history = sound_history().await;
    for watch in 0..history.replies.watches.len() {
        let mut sound = history.replies.watches[watch].events.clone();
        // Or a watch that lacks its last event would only seem to have ended earlier.
        sound.push(Seen::Synced { revision: sound.last().unwrap().revision() });
        let first = sound.iter().position(|seen| seen.is_change()).unwrap();
        let last = sound.iter().rposition(|seen| seen.is_change()).unwrap();
        for (falsify, words) in flaws {
            falsify(&mut history.replies.watches[watch].events, first, last);
            history.replies.watches[watch].events.push(*sound.last().unwrap());
            assert_caught(watches::check, &history, words);
            history.replies.watches[watch].events.clone_from(&sound);
        }
    }
}

#[tokio::test]
async fn a_run_that_starts_twice_moves_or_has_a_twin_is_caught() {
    let mut history = sound_history().await;
    let second = Start { ticket: "another".to_owned(), ..history.replies.starts[0].clone() };
    let mut run = history.log.changes.iter().rfind(|change| change.path == second.path).unwrap().clone();
    history.replies.starts.push(second);
    assert_caught(runs::check, &history, "started twice");

    run.revision = history.log.changes.len() as u64 + 1;
    run.object["status"]["node"] = "elsewhere".into();
    history.log.changes.push(run.clone());
    assert_caught(runs::check, &history, "changed node");

    for (twin, slot) in [("a", Some("noon")), ("b", Some("noon")), ("c", None)] {
        (run.path, run.object["scheduled_for"]) = (twin.to_owned(), slot.into());
        history.log.changes.push(run.clone());
    }
    assert_caught(runs::check, &history, "noon has two runs");
    assert_caught(runs::check, &history, "requests made");
}

#[tokio::test]
async fn a_cluster_that_does_not_settle_is_caught() {
    let mut history = sound_history().await;
    let mid_roll = history
        .log
        .changes
        .iter()
        .filter(|change| APPS.iter().any(|app| change.object["app"] == *app))
        .rfind(|change| change.is("pod") && !change.deleted && change.object["healthy"] == false);
    history.at_rest = Some(mid_roll.unwrap().revision);
    assert_caught(progress::check, &history, "short of its wish");
    history.at_rest = None;
    assert_caught(progress::check, &history, "never came to rest");
}

#[tokio::test]
async fn an_idle_run_does_not_pass() {
    let history = History { replies: Replies::default(), ..sound_history().await };
    for what in ["acknowledged increments", "rolls that succeeded", "watches"] {
        assert_caught(progress::check, &history, &format!("too few {what}"));
    }
}

#[tokio::test]
async fn a_request_that_fails_through_a_live_proxy_is_caught() {
    let mut history = sound_history().await;
    history.replies.visits.iter_mut().for_each(|visit| visit.status = 502);
    assert_caught(visits::check, &history, "a request failed");
}
