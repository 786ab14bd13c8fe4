use super::*;
use crate::plan::retention;

const DAY: Span = Span::from_secs(86_400);

fn keep(bench: &mut Bench, version: &str) {
    let mut txn = Txn::default();
    retention::keep_manifest(&mut txn, bench.fleet(), &spec(version).manifest, bench.now.at);
    assert!(bench.database.commit(txn));
}

fn sweep(bench: &mut Bench) {
    for txn in retention::plan(bench.fleet(), DAY, bench.now.at) {
        assert!(bench.database.commit(txn));
    }
}

#[test]
fn a_manifest_goes_five_minutes_after_it_came_unless_something_uses_it() {
    let mut bench = Bench::with_nodes(1);
    keep(&mut bench, "v1");
    keep(&mut bench, "v2");
    bench.running(1);
    sweep(&mut bench);
    assert_eq!(bench.fleet().manifests.len(), 2);
    bench.wait(300);
    sweep(&mut bench);
    assert_eq!(bench.fleet().manifests.keys().collect::<Vec<_>>(), [&spec("v1").manifest.sha()]);
}

#[test]
fn a_sweep_is_refused_if_the_manifest_has_been_used_again_meanwhile() {
    let mut bench = Bench::with_nodes(1);
    keep(&mut bench, "v1");
    bench.wait(301);
    let stale = retention::plan(bench.fleet(), DAY, bench.now.at).pop().unwrap();
    keep(&mut bench, "v1");
    assert!(!bench.database.accepts(&stale));
}

#[test]
fn only_the_newest_finished_rolls_are_kept_and_an_unfinished_one_always_is() {
    let mut bench = Bench::with_nodes(1);
    let old = bench.running(1);
    let mut rolls = Vec::new();
    for _ in 0..102 {
        rolls.push(bench.roll(old, |_| {}));
        bench.act(*rolls.last().unwrap(), RollAction::Cancel);
        bench.wait(1);
    }
    rolls.push(bench.roll(old, |_| {}));
    sweep(&mut bench);
    assert!(bench.fleet().rolls.keys().eq(&rolls[2..]));
    bench.wait(86_401);
    sweep(&mut bench);
    assert!(bench.fleet().rolls.keys().eq(&rolls[102..]));
}
