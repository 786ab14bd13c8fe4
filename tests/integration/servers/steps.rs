//! A roll whose server fails at every step.

use chrono::TimeDelta;

use super::*;

const PODS: u32 = 3;

#[derive(PartialEq)]
enum Moment {
    /// While the roll waits for a new pod.
    BetweenSteps,
    /// Just as that pod's report has made the next step due.
    InMidStep,
}

async fn roll_with(fault: Fault, moment: Moment) {
    let front = front().await;
    let mut pair = FarmPair::on(front.database()).await;
    let rolling = Rolling::on(front, PODS as usize, 0).await;
    let Rolling { server: front, fleet, old } = &rolling;
    fleet.set(&v2(), Conduct::Installing).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": PODS - 1})).await;

    for step in 1..=PODS {
        let placed = rolling.stalled_with(&roll, step).await;
        let newest = history.catch_up().await.placements_of(&v2()).pop().unwrap();
        let (holder, before) = (pair.holder_of(old, front).await, deadline(front, &roll).await);
        let other = (1 - holder).to_string();
        if moment == Moment::InMidStep {
            fleet.set_on(&newest, &v2(), Conduct::Healthy).await;
        }

        pair.inflict(fault, holder);
        front.until_shared_by(&[&other]).await;

        if moment == Moment::BetweenSteps {
            assert_eq!(front.after_next_pass(old).await["status"]["farm"], other);
            assert_eq!(front.nodes_wanting(&v2()).await, placed);
            // Zero, unless the machine was so busy that it stalled both servers.
            let away = front.database().number("SELECT away_micros FROM presence").await;
            let moved = deadline(front, &roll).await - before;
            assert!((TimeDelta::zero()..=TimeDelta::microseconds(away)).contains(&moved), "{moved}");
            fleet.set_on(&newest, &v2(), Conduct::Healthy).await;
        }
        pair.mend(fault, holder).await;
    }

    front.until_phase(&roll, "succeeded").await;
    front.until_shared_by(&["0", "1"]).await;
    let mut touched = history.catch_up().await.touched_nodes();
    touched.sort();
    assert_eq!(touched, ["n1", "n2", "n3"]);
    assert_eq!(history.fewest_healthy(), 2);
    assert_eq!(texts(&front.list("/v1/rcs").await, "id"), [text(&roll["new_rc"])]);
    assert_eq!(front.read(&rc_path(&roll["new_rc"])).await["replicas"], PODS);
}

#[tokio::test]
async fn a_kill_between_any_two_steps_changes_neither_the_floor_nor_the_deadline() {
    roll_with(Fault::Kill, Moment::BetweenSteps).await;
}

#[tokio::test]
async fn a_freeze_between_any_two_steps_changes_neither_the_floor_nor_the_deadline() {
    roll_with(Fault::Freeze, Moment::BetweenSteps).await;
}

#[tokio::test]
async fn a_kill_in_the_middle_of_every_step_applies_none_twice() {
    roll_with(Fault::Kill, Moment::InMidStep).await;
}

#[tokio::test]
async fn a_freeze_in_the_middle_of_every_step_applies_none_twice() {
    roll_with(Fault::Freeze, Moment::InMidStep).await;
}
