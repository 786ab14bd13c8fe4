//! The wishes and the faults of a run.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use uuid::Uuid;

use super::agent::{Agent, Nature};
use super::world::{Event, World};
use crate::model::{
    Amount, DaemonSet, Deployment, Hold, Labels, NewRc, Node, NodeSpec, OnFailure, Rc, RcSpec,
    RescheduleAfter, RollAction, RollRequest, Rollout, Scheduling, Selector, Span, Stage, Stored, Txn,
};
use crate::plan::{self, tests::spec};

const MOST_NODES: usize = 10;
const NATURES: [Nature; 8] = {
    use Nature::*;
    [Good, Good, Good, Good, Crashes, NeverPasses, Flaps, Picky]
};

static VERSIONS: LazyLock<Vec<RcSpec>> =
    LazyLock::new(|| (0..NATURES.len()).map(|number| spec(&format!("v{number}"))).collect());
static SELECTORS: LazyLock<Vec<Selector>> = LazyLock::new(|| {
    ["*", "*", "*", "*", "pool=x", "zone!=a", "pool=none"].iter().map(|text| text.parse().unwrap()).collect()
});

/// Each run has its own mix of meddling. Leaving some kinds out lets the others go deep.
pub(super) struct Habits {
    meddlings: Vec<fn(&mut World) -> Option<()>>,
    /// The percentage of messages that are slow.
    pub slowness: u8,
    /// What the run starts with: an RC, a deployment or a daemon set.
    first: usize,
    pub budget: usize,
    pub agents_confirm: bool,
}

impl Habits {
    pub fn draw(rng: &mut Rng) -> Self {
        let optional: [fn(&mut World) -> Option<()>; 20] = [
            World::act_on_roll,
            World::toggle_freeze,
            World::steer::<Deployment>,
            World::steer::<DaemonSet>,
            World::apply_deployment,
            World::apply_daemon_set,
            World::act_on_roll,
            World::edit_roll,
            World::edit_rc,
            World::create_rc,
            World::schedule_node,
            World::schedule_node,
            World::relabel_node,
            World::add_node,
            World::delete_node,
            World::afflict_pod,
            World::afflict_pod,
            World::cut_off_node,
            World::cut_off_many_nodes,
            World::go_away,
        ];
        let mut meddlings: Vec<_> = optional.into_iter().filter(|_| rng.bool()).collect();
        let first = rng.usize(..3);
        let changes_version: [fn(&mut World) -> Option<()>; 3] =
            [World::start_roll, World::apply_deployment, World::apply_daemon_set];
        meddlings.extend([changes_version[first]; 3]);
        Self {
            meddlings,
            first,
            agents_confirm: rng.bool(),
            slowness: [0, 5, 30][rng.usize(..3)],
            budget: [1, 3, 1000, 1000][rng.usize(..4)],
        }
    }
}

impl World {
    pub fn begin(&mut self) {
        self.natures = VERSIONS.iter().map(|spec| spec.manifest.sha()).zip(NATURES).collect();
        for _ in 0..self.rng.usize(2..=8) {
            self.add_node();
        }
        let first = RcSpec {
            manifest: VERSIONS[0].manifest.clone(),
            node_selector: Selector::all(),
            ..self.any_spec()
        };
        let first = RcSpec { replicas: first.replicas.max(1), ..first };
        let rollout =
            Rollout { minimum_replicas: Amount::Percent(self.pick(&[0, 50, 75])), ..self.any_rollout() };
        match self.habits.first {
            0 => {
                let rc = Rc::new(self.id().into(), first, self.now.at);
                self.create(rc);
            }
            1 => self.deploy(first, rollout).unwrap(),
            _ => self.run_everywhere(first, rollout).unwrap(),
        }

        let mut at = Span::from_micros(1_000_000 * self.rng.i64(0..12));
        for _ in 0..self.rng.u32(2..20) {
            self.schedule(at, Event::Meddle);
            let longest = self.pick(&[50, 3000, 3000, 20_000]);
            at = at + Span::from_micros(1000 * self.rng.i64(0..longest));
        }
        self.schedule(at, Event::Calm);
    }

    pub fn meddle(&mut self) {
        let meddling = self.habits.meddlings[self.rng.usize(..self.habits.meddlings.len())];
        meddling(self);
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn seconds(&mut self, choices: &[u32]) -> Span {
        Span::from_secs(self.pick(choices))
    }

    pub fn id(&mut self) -> Uuid {
        Uuid::from_u128(self.rng.u128(..))
    }

    fn any<K: Stored>(&mut self, keep: impl Fn(&K) -> bool) -> Option<Arc<K>> {
        let all: Vec<_> = K::table(&self.database.fleet).values().filter(|object| keep(object)).collect();
        self.rng.choice(all).cloned()
    }

    fn create<K: Stored>(&mut self, object: K) {
        let mut txn = Txn::default();
        txn.put(None, object);
        self.write(txn);
    }

    fn replace<K: Stored>(&mut self, before: &Arc<K>, after: K) -> Option<()> {
        let mut txn = Txn::default();
        txn.update(before, after);
        self.write(txn);
        Some(())
    }

    fn any_count(&mut self) -> u32 {
        self.rng.u32(..=self.agents.len() as u32)
    }

    fn any_amount(&mut self, counts: &[u32], percents: &[u8]) -> Amount {
        if self.rng.bool() { Amount::Count(self.pick(counts)) } else { Amount::Percent(self.pick(percents)) }
    }

    pub fn any_spec(&mut self) -> RcSpec {
        let waits = [0, 5, 30, 300].map(|seconds| RescheduleAfter::Wait(Span::from_secs(seconds)));
        RcSpec {
            node_selector: self.pick(&SELECTORS),
            replicas: self.any_count(),
            spread_by: "zone".parse().ok().filter(|_| self.rng.bool()),
            reschedule_after: if self.rng.u8(..5) == 0 { RescheduleAfter::Never } else { self.pick(&waits) },
            ..self.pick(&VERSIONS)
        }
    }

    pub fn any_rollout(&mut self) -> Rollout {
        Rollout {
            minimum_replicas: self.any_amount(&[0, 1, 2, 3, 4], &[50, 75, 100]),
            max_surge: self.any_amount(&[0, 0, 1, 2], &[0, 0, 25]),
            max_in_flight: self.rng.bool().then(|| self.any_amount(&[1, 1, 2], &[50, 100])),
            min_healthy_time: self.seconds(&[0, 1, 5]),
            roll_delay: self.seconds(&[0, 0, 0, 4, 100]),
            progress_deadline: self.seconds(&[15, 60]),
            max_failures: self.any_amount(&[0, 0, 1, 2], &[0, 0, 30]),
            on_failure: self.pick(&[OnFailure::Rollback, OnFailure::Rollback, OnFailure::Pause]),
            stages: (0..self.pick(&[0, 0, 1, 2])).map(|index| self.any_stage(index)).collect(),
            domain: "zone".parse().ok().filter(|_| self.rng.u8(..3) == 0),
        }
    }

    fn any_stage(&mut self, index: u8) -> Stage {
        let hold = if self.rng.u8(..4) == 0 { Hold::Manual } else { Hold::For(self.seconds(&[0, 3, 100])) };
        Stage { replicas: self.any_amount(&[u32::from(index) + 1], &[25 + index * 75]), hold }
    }

    fn any_labels(&mut self) -> Labels {
        Labels::from_pairs([("zone", self.pick(&["a", "b", "c"])), ("pool", self.pick(&["x", "x", "y"]))])
            .unwrap()
    }

    fn start_roll(&mut self) -> Option<()> {
        let old =
            self.any::<Rc>(|rc| rc.owner.is_none() && rc.status.roll.is_none() && rc.spec.replicas > 0)?;
        let existing =
            self.any::<Rc>(|rc| rc.status.roll.is_none() && rc.id != old.id).filter(|_| self.rng.bool());
        let new_rc = existing.map_or_else(|| NewRc::Create(self.any_spec()), |rc| NewRc::Existing(rc.id));
        let request = RollRequest {
            replicas: (self.rng.u8(..3) == 0).then(|| self.any_count()),
            leave_old: self.rng.u8(..5) == 0,
            rollout: self.any_rollout(),
            ..RollRequest::new(old.id, new_rc)
        };
        let id = self.id().into();
        let rc = self.id().into();
        self.trace(|| format!("{request:?}").split("rollout:").nth(1).unwrap().to_owned());
        self.write(plan::roll::start(&self.database.fleet, &request, id, rc, self.now.at).ok()?);
        Some(())
    }

    fn act_on_roll(&mut self) -> Option<()> {
        use RollAction::*;
        let roll = self.any::<crate::model::Roll>(|roll| !roll.status.phase.is_finished())?;
        let action = self.pick(&[Pause, Resume, Resume, Promote, Promote, Rollback, Cancel]);
        self.write(plan::roll::act(&self.database.fleet, &roll, action, None, self.now).ok()?);
        Some(())
    }

    fn edit_roll(&mut self) -> Option<()> {
        let before =
            self.any::<crate::model::Roll>(|roll| roll.owner.is_none() && !roll.status.phase.is_finished())?;
        let mut roll = Arc::unwrap_or_clone(before.clone());
        if self.rng.bool() {
            roll.replicas = self.any_count();
        } else {
            roll.rollout = self.any_rollout();
        }
        roll.check().ok()?;
        self.trace(|| format!("now to {} with {:?}", roll.replicas, roll.rollout));
        self.replace(&before, roll)
    }

    fn create_rc(&mut self) -> Option<()> {
        let rc = Rc::new(self.id().into(), self.any_spec(), self.now.at);
        (self.database.fleet.rcs.len() < 4).then(|| self.create(rc))
    }

    fn edit_rc(&mut self) -> Option<()> {
        let before = self.any::<Rc>(|rc| rc.owner.is_none())?;
        let mut rc = Rc::clone(&before);
        let is_free = before.status.roll.is_none();
        match self.rng.u8(..6) {
            0 => rc.spec.node_selector = self.pick(&SELECTORS),
            1 => rc.spec.pod_labels = self.any_labels(),
            2 if is_free => rc.spec.disabled ^= true,
            _ if is_free => rc.spec.replicas = self.any_count(),
            _ => return None,
        }
        rc.meta.touch(self.now.at);
        self.replace(&before, rc)
    }

    fn add_node(&mut self) -> Option<()> {
        let name =
            format!("n{}", self.agents.len()).parse().ok().filter(|_| self.agents.len() < MOST_NODES)?;
        let node =
            Node::new(name, NodeSpec { labels: self.any_labels(), ..NodeSpec::default() }, self.now.at);
        self.agents.push(Agent::new(node.name.clone()));
        self.create(node);
        Some(())
    }

    fn schedule_node(&mut self) -> Option<()> {
        let before = self.any::<Node>(|_| true)?;
        let mut node = Node::clone(&before);
        node.spec.scheduling = match node.spec.scheduling {
            Scheduling::Open => {
                self.pick(&[Scheduling::Draining, Scheduling::Draining, Scheduling::Cordoned])
            }
            _ => Scheduling::Open,
        };
        self.replace(&before, node)
    }

    fn relabel_node(&mut self) -> Option<()> {
        let before = self.any::<Node>(|_| true)?;
        let mut node = Node::clone(&before);
        node.spec.labels = self.any_labels();
        self.replace(&before, node)
    }

    fn delete_node(&mut self) -> Option<()> {
        let node = self.any::<Node>(|_| true)?;
        let mut txn = Txn::default();
        self.database.fleet.pods_on(&node.name).for_each(|pod| txn.delete(pod));
        txn.delete(&node);
        self.write(txn);
        Some(())
    }

    fn afflict_pod(&mut self) -> Option<()> {
        let index = self.rng.usize(..self.agents.len());
        let until = (self.rng.u8(..5) > 0).then(|| self.now.at + self.seconds(&[1, 3, 10, 60]));
        self.agents[index].afflict(self.rng.u8(..3) == 0, until);
        self.tick(index);
        Some(())
    }

    fn cut_off_node(&mut self) -> Option<()> {
        let index = self.rng.usize(..self.agents.len());
        self.disconnect(index);
        let away = self.seconds(&[2, 12, 30, 400]);
        (self.rng.u8(..5) > 0).then(|| self.schedule(away, Event::Reconnect(index)))
    }

    fn cut_off_many_nodes(&mut self) -> Option<()> {
        let away = (self.rng.u8(..4) > 0).then(|| self.seconds(&[12, 30, 400]));
        for _ in 0..5 {
            let index = self.rng.usize(..self.agents.len());
            self.disconnect(index);
            let straggle = self.seconds(&[0, 1, 8]);
            away.into_iter().for_each(|away| self.schedule(away + straggle, Event::Reconnect(index)));
        }
        Some(())
    }

    /// The whole control plane is away. What was under way lands afterwards, as stale as can be.
    fn go_away(&mut self) -> Option<()> {
        let away = self.seconds(&[5, 100]);
        self.now = crate::model::Now {
            at: self.now.at + away,
            away: self.now.away + away,
            awake_since: self.now.at + away,
        };
        self.trace(|| format!("back after {away}"));
        self.look_at(self.now.at);
        self.expect_silence();
        Some(())
    }
}
