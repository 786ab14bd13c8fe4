//! A selector's requirements, arranged so that a match costs about as much as the labels are long.
//!
//! A selector may hold thousands of requirements, and each pass of a planner matches it against every node.

use std::collections::BTreeMap;

use super::labels::Labels;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    Exists,
    Absent,
    /// The values are sorted.
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

/// All the tests of one key, as one.
#[derive(Debug, Default)]
pub(super) struct Demand {
    needs_value: bool,
    forbids_value: bool,
    /// Both lists are sorted.
    among: Option<Vec<String>>,
    not_among: Vec<String>,
    above: Option<i64>,
    below: Option<i64>,
}

#[derive(Debug)]
pub(super) struct Matcher {
    /// A match ends at the first of these that is missing, so it looks at no more of them than there are labels.
    required: Vec<(String, Demand)>,
    /// Labels without these keys pass, so they are looked up from the labels' side.
    optional: BTreeMap<String, Demand>,
}

impl Demand {
    pub fn of(tests: impl IntoIterator<Item = Test>) -> Self {
        let mut demand = Self::default();
        for test in tests {
            demand.needs_value |= !matches!(test, Test::Absent | Test::NotIn(_));
            match test {
                Test::Exists => {}
                Test::Absent => demand.forbids_value = true,
                Test::In(mut values) => {
                    values.retain(|value| demand.among.as_deref().is_none_or(|earlier| has(earlier, value)));
                    values.sort_unstable();
                    demand.among = Some(values);
                }
                Test::NotIn(values) => demand.not_among.extend(values),
                Test::Above(limit) => demand.above = demand.above.max(Some(limit)),
                Test::Below(limit) => {
                    demand.below = Some(demand.below.map_or(limit, |other| other.min(limit)))
                }
            }
        }
        demand.not_among.sort_unstable();
        demand
    }

    pub fn is_met_by(&self, value: &str) -> bool {
        let number = || value.parse::<i64>().ok();
        !self.forbids_value
            && self.among.as_deref().is_none_or(|values| has(values, value))
            && !has(&self.not_among, value)
            && self.above.is_none_or(|limit| number().is_some_and(|number| number > limit))
            && self.below.is_none_or(|limit| number().is_some_and(|number| number < limit))
    }
}

fn has(sorted: &[String], value: &str) -> bool {
    sorted.binary_search_by(|one| one.as_str().cmp(value)).is_ok()
}

impl Matcher {
    pub fn of<'a>(requirements: impl Iterator<Item = (&'a str, &'a Test)>) -> Self {
        let mut by_key: BTreeMap<&str, Vec<Test>> = BTreeMap::new();
        for (key, test) in requirements {
            by_key.entry(key).or_default().push(test.clone());
        }
        let demands = by_key.into_iter().map(|(key, tests)| (key.to_owned(), Demand::of(tests)));
        let (required, optional): (Vec<_>, Vec<_>) = demands.partition(|(_, demand)| demand.needs_value);
        Self { required, optional: optional.into_iter().collect() }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let is_allowed = |(key, value)| self.optional.get(key).is_none_or(|demand| demand.is_met_by(value));
        self.required.iter().all(|(key, demand)| labels.get(key).is_some_and(|value| demand.is_met_by(value)))
            && (self.optional.is_empty() || labels.iter().all(is_allowed))
    }
}
