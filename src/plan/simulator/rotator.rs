//! The secret of a run: its manifests, its right and wrong values, and the sweep of unused ones.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use super::agent::Nature;
use super::world::{Event, World};
use crate::model::{
    Labels, Manifest, Meta, Parent, Pins, Pod, RcSpec, Secret, SecretRef, SecretSpec, SecretValue, Selector,
    Setting, Span, Txn, ValueId,
};
use crate::plan::{retention, secrets};

const KEYS: [&str; 2] = ["user", "password"];

/// Manifests that use both keys of the secret, or one.
pub(super) static MANIFESTS: LazyLock<Vec<(RcSpec, Nature)>> = LazyLock::new(|| {
    use Nature::*;
    let spec = |(number, nature): (usize, Nature)| {
        let files: Vec<_> =
            KEYS[number % 2..].iter().map(|key| format!("{key}: {{secret: db/{key}}}")).collect();
        let launchables = "launchables: {main: {launchable_type: exec, command: [/bin/web]}}";
        let text = format!(
            "{{id: web, {launchables}, files: {{{}}}, config: {{version: v{number}}}}}",
            files.join(", ")
        );
        (RcSpec::new(Manifest::parse(text.as_bytes()).unwrap(), Selector::all()), nature)
    };
    [Good, Good, Good, Good, Crashes, NeverPasses].into_iter().enumerate().map(spec).collect()
});

/// What the checks know of values, apart from anything that the planners store.
#[derive(Default)]
pub(super) struct Values {
    /// What a program does that is given one of these.
    wrong: HashMap<ValueId, Nature>,
    /// The values that were in a release, other than an `apply`, which did not succeed, by its owner.
    pub ever_failed: HashSet<(Parent, ValueId)>,
    /// Those whose rotation was rolled back, with no value set and no retry made since it began.
    pub turned_back: HashSet<(Parent, ValueId)>,
    /// The values that the unfinished rotation of each owner brings, unless one has been set since.
    pub on_trial: HashMap<Parent, Vec<ValueId>>,
}

impl World {
    pub fn create_secret(&mut self) {
        let spec = SecretSpec { apps: vec!["*".to_owned()], labels: Labels::default() };
        let mut txn = Txn::default();
        txn.put(None, Secret::new("db".parse().unwrap(), spec, self.now.at));
        self.request(txn);
        self.set_values(&KEYS, None, true);
    }

    pub fn rotate(&mut self) -> Option<()> {
        let keys = self.pick(&[&KEYS[..], &KEYS[..1], &KEYS[1..], &KEYS[1..]]);
        let harm = self.pick(&[None, None, None, Some(Nature::Crashes), Some(Nature::NeverPasses)]);
        let releases = self.rng.u8(..8) > 0;
        self.set_values(keys, harm, releases)
    }

    fn set_values(&mut self, keys: &[&str], harm: Option<Nature>, releases: bool) -> Option<()> {
        let before = self.database.fleet.secrets.values().next()?.clone();
        let mut secret = Secret::clone(&before);
        let mut txn = Txn::default();
        for key in keys {
            let (id, at) = (ValueId::from(self.id()), self.now.at);
            let reference = SecretRef::new(secret.name.clone(), key).unwrap();
            txn.put(
                None,
                SecretValue { id, reference, key_id: String::new(), sealed: "".into(), meta: Meta::new(at) },
            );
            secret.set(key, Some(Setting { value: id, at, actor: "simulator".to_owned(), releases }));
            self.values.wrong.extend(harm.map(|harm| (id, harm)));
        }
        self.trace(|| format!("new values for {keys:?}: {harm:?}, with a release: {releases}"));
        self.write_secret(&before, secret, txn)
    }

    /// Makes a value that some RC has the present one again.
    pub fn set_value_back(&mut self) -> Option<()> {
        let fleet = self.database.fleet.clone();
        let before = fleet.secrets.values().next()?;
        let pins = fleet.rcs.values().flat_map(|rc| rc.memo.secrets.iter());
        let earlier = pins.filter(|(reference, value)| before.memo.present[&reference.key].value != **value);
        let (reference, &value) = self.rng.choice(earlier.collect::<Vec<_>>())?;
        let mut secret = Secret::clone(before);
        let setting = Setting { value, at: self.now.at, actor: "simulator".to_owned(), releases: true };
        secret.set(&reference.key, Some(setting));
        self.trace(|| format!("an earlier value for {reference}"));
        self.write_secret(before, secret, Txn::default())
    }

    pub fn release_values(&mut self) -> Option<()> {
        let fleet = self.database.fleet.clone();
        let before = fleet.secrets.values().next()?;
        let secret = secrets::released(&fleet, before, &|_| true, true, ("simulator", self.now.at));
        self.trace(|| "secret release".to_owned());
        (secret != **before).then(|| self.write_secret(before, secret, Txn::default()))?
    }

    fn write_secret(&mut self, before: &Arc<Secret>, secret: Secret, mut txn: Txn) -> Option<()> {
        self.values.turned_back.clear();
        self.values.on_trial.clear();
        txn.put(Some(before), secret);
        self.request(txn)
    }

    /// The sweep is planned now, and lands up to a minute later.
    pub fn sweep_values(&mut self) -> Option<()> {
        let delay = self.seconds(&[0, 2, 60]);
        let sweep = retention::plan(&self.database.fleet, Span::from_secs(86_400), self.now.at);
        for txn in sweep.into_iter().filter(|txn| txn.writes[0].after.row().kind() == "secret_value") {
            self.schedule(delay, Event::Sweep(txn));
        }
        Some(())
    }

    /// What a pod's program does with the values that its agent would be given, if one is wrong.
    pub fn harm_of_values(&self, pod: &Pod) -> Option<Nature> {
        let pins: &Pins = &self.database.fleet.rcs.get(&pod.rc()?)?.memo.secrets;
        pins.values().find_map(|value| self.values.wrong.get(value)).copied()
    }
}
