//! How a roll's pods have fared over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{GateSample, Name, Span, Time};

/// It is written with the roll at every step, so it must stay small.
const MOST_SAMPLES: usize = 100;
const MOST_SAMPLES_OF_GATE: usize = 50;
/// Within this, mere progress moves the last sample on and adds none.
const SHORTEST_GAP: Span = Span::from_millis(100);

/// A roll's counts each time that they changed, oldest first. A long roll keeps up to 100, among them its lowest points.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Timeline {
    pub samples: Vec<Sample>,
    /// What each gate measured, by its name. A long roll keeps up to 50 samples of each, evenly spread.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gates: BTreeMap<Name, Vec<GateSample>>,
}

/// The counts from one moment on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Sample {
    pub at: Time,
    /// Pods of any version that have been healthy for `min_healthy_time`.
    pub available: u32,
    pub floor: u32,
    pub new_healthy: u32,
}

impl Timeline {
    pub(crate) fn note(&mut self, sample: Sample) {
        if self.samples.last().is_some_and(|last| Sample { at: sample.at, ..*last } == sample) {
            return;
        }
        let level = |sample: &Sample| (sample.available, sample.floor);
        if let [.., before, last] = self.samples.as_slice()
            && level(before) == level(last)
            && level(last) == level(&sample)
            && sample.at - before.at < SHORTEST_GAP
        {
            self.samples.pop();
        }
        self.samples.push(sample);
        if self.samples.len() > MOST_SAMPLES {
            self.thin();
        }
    }

    pub(crate) fn note_of_gate(&mut self, gate: &Name, sample: GateSample) {
        let samples = self.gates.entry(gate.clone()).or_default();
        samples.push(sample);
        let gap_without = |&index: &usize| samples[index + 1].at - samples[index - 1].at;
        if samples.len() > MOST_SAMPLES_OF_GATE
            && let Some(index) = (1..samples.len() - 1).min_by_key(gap_without)
        {
            samples.remove(index);
        }
    }

    /// Finds where samples are densest, and of two neighbours there drops the one further above the floor, so no dip
    /// is hidden. The first and the last are kept.
    fn thin(&mut self) {
        let samples = &self.samples;
        let margin = |index: &usize| i64::from(samples[*index].available) - i64::from(samples[*index].floor);
        let time_covered = |&index: &usize| samples[index + 2].at - samples[index].at;
        let closest = (1..samples.len() - 2).min_by_key(time_covered);
        if let Some(dropped) = closest.and_then(|index| (index..=index + 1).max_by_key(margin)) {
            self.samples.remove(dropped);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_progress_adds_few_samples_and_hides_no_dip() {
        let sample = |millis: u32| {
            let available = if millis == 500 { 3 } else { 9 };
            Sample {
                at: Time::default() + Span::from_millis(millis),
                available,
                floor: 9,
                new_healthy: millis,
            }
        };
        let mut timeline = Timeline::default();
        (0..1000).for_each(|millis| timeline.note(sample(millis)));

        assert!(timeline.samples.len() < 20, "{timeline:?}");
        assert!([0, 499, 500, 501, 999].iter().all(|millis| timeline.samples.contains(&sample(*millis))));
    }

    #[test]
    fn a_long_roll_keeps_its_ends_and_its_lowest_point_and_is_sampled_evenly() {
        let sample = |second: u32| {
            let available = if second == 777 { 3 } else { 10 + second % 5 };
            Sample { at: Time::default() + Span::from_secs(second), available, floor: 8, new_healthy: second }
        };
        let mut timeline = Timeline::default();
        (0..5000).for_each(|second| timeline.note(sample(second)));
        timeline.note(Sample { at: sample(6000).at, ..sample(4999) });

        let samples = timeline.samples;
        assert_eq!((samples.len(), samples[0], samples[99]), (MOST_SAMPLES, sample(0), sample(4999)));
        assert!(samples.contains(&sample(777)));
        assert!(samples.windows(2).all(|pair| pair[1].at - pair[0].at < Span::from_secs(200)));
    }
}
