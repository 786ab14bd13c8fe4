//! Amounts of CPU and memory: what a pod asks for, and what a node has.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::text::{ParseError, quoted};
use crate::model::{FieldError, Size};

/// These are beyond any host, and keep the sums that Postgres makes far from overflowing.
const MAX_CORES: f64 = 100_000.0;
const MAX_MEMORY: Size = Size(64 << 40);

/// A number of cores, kept in thousandths.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cores {
    pub thousandths: u64,
}

/// CPU and memory. What a request leaves out is not asked for, and what a capacity leaves out has no bound.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(example = json!({"cpu": 0.5, "memory": "512M"}))]
#[non_exhaustive]
pub struct Resources {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
}

impl Resources {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Thousandths of a core, and bytes.
    pub(crate) fn amounts(self) -> [Option<u64>; 2] {
        [self.cpu.map(|cpu| cpu.thousandths), self.memory.map(|memory| memory.0)]
    }

    pub(crate) fn of_amounts([cpu, memory]: [Option<u64>; 2]) -> Self {
        Self { cpu: cpu.map(|thousandths| Cores { thousandths }), memory: memory.map(Size) }
    }

    fn combine(self, other: Self, how: impl Fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        let (own, others) = (self.amounts(), other.amounts());
        Self::of_amounts([how(own[0], others[0]), how(own[1], others[1])])
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        self.combine(other, |own, other| {
            Some(own.unwrap_or(0).saturating_add(other.unwrap_or(0))).filter(|sum| *sum > 0)
        })
    }

    /// It leaves out what comes to nothing, or less.
    pub(crate) fn minus(self, other: Self) -> Self {
        self.combine(other, |own, other| own?.checked_sub(other.unwrap_or(0)).filter(|left| *left > 0))
    }

    pub(crate) fn at_least(self, other: Self) -> Self {
        self.combine(other, Option::max)
    }

    /// What it leaves out is taken from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        self.combine(other, Option::or)
    }

    /// By how much it is past `capacity`. Empty if it fits.
    pub(crate) fn beyond(self, capacity: Self) -> Self {
        self.only_what_is_in(capacity).minus(capacity)
    }

    pub(crate) fn only_what_is_in(self, other: Self) -> Self {
        self.combine(other, |own, other| other.and(own))
    }

    /// Such as "0.5 CPU and 512M of memory".
    pub(crate) fn in_words(self) -> String {
        let cpu = self.cpu.map(|cpu| format!("{cpu} CPU"));
        let memory = self.memory.map(|memory| format!("{} of memory", memory.rounded()));
        Vec::from_iter(cpu.into_iter().chain(memory)).join(" and ")
    }

    pub(crate) fn check(self, field: &str) -> Result<(), FieldError> {
        let message = match self.memory {
            Some(Size(1..Size::MIB)) => {
                "is less than 1M: a number alone is bytes, so give a unit, as in 512M".to_owned()
            }
            Some(memory) if memory > MAX_MEMORY => format!("must be at most {MAX_MEMORY}"),
            _ => return Ok(()),
        };
        Err(FieldError::new(format!("{field}.memory"), message))
    }
}

/// As in an option or a header: `cpu=0.5,memory=512M`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpu = self.cpu.map(|cpu| format!("cpu={cpu}"));
        let memory = self.memory.map(|memory| format!("memory={memory}"));
        f.write_str(&Vec::from_iter(cpu.into_iter().chain(memory)).join(","))
    }
}

impl FromStr for Resources {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut resources = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            match part.split_once('=') {
                Some(("cpu", cpu)) => resources.cpu = Some(cpu.parse()?),
                Some(("memory", memory)) => resources.memory = Some(memory.parse()?),
                _ => return Err(ParseError(format!("{} is not like cpu=0.5 or memory=1G", quoted(part)))),
            }
        }
        resources.check("its").map_err(|error| ParseError(format!("the memory {}", error.message)))?;
        Ok(resources)
    }
}

impl Cores {
    fn as_number(self) -> f64 {
        self.thousandths as f64 / 1000.0
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_number().fmt(f)
    }
}

/// It also takes `500m`, as people write it for Kubernetes.
impl FromStr for Cores {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (number, parts) =
            text.trim().strip_suffix('m').map_or((text.trim(), 1.0), |number| (number, 1000.0));
        let cores = number.parse::<f64>().ok().map(|number| number / parts);
        let cores = cores.filter(|cores| *cores == 0.0 || (0.001..=MAX_CORES).contains(cores));
        cores.map(|cores| Self { thousandths: (cores * 1000.0).round() as u64 }).ok_or_else(|| {
            ParseError(format!("{} is not a number of cores from 0.001 to {MAX_CORES}", quoted(text)))
        })
    }
}

impl Serialize for Cores {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.thousandths % 1000 {
            0 => serializer.serialize_u64(self.thousandths / 1000),
            _ => serializer.serialize_f64(self.as_number()),
        }
    }
}

impl<'de> Deserialize<'de> for Cores {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::text::number_or_text(deserializer, "a number of cores, such as 2 or 0.5")
    }
}

impl utoipa::PartialSchema for Cores {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let number = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::Number);
        number.minimum(Some(0)).description(Some("A number of cores, to a thousandth.")).into()
    }
}

impl ToSchema for Cores {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::document::Document;

    fn read(yaml: &str) -> Result<Resources, FieldError> {
        let resources: Resources = Document::from_yaml(yaml.as_bytes()).unwrap().read()?;
        resources.check("requests").map(|()| resources)
    }

    #[test]
    fn each_way_of_writing_an_amount_gives_the_same_one() {
        for yaml in [
            "{cpu: 0.5, memory: 512M}",
            "{cpu: .5, memory: 0.5G}",
            "{cpu: 500m, memory: 512Mi}",
            "{cpu: '0.50', memory: 536870912}",
        ] {
            assert_eq!(
                serde_json::to_string(&read(yaml).unwrap()).unwrap(),
                r#"{"cpu":0.5,"memory":"512M"}"#
            );
        }
    }

    #[test]
    fn an_amount_that_is_likely_a_slip_is_refused() {
        for yaml in [
            "{memory: 512}",
            "{memory: -1G}",
            "{memory: 65T}",
            "{cpu: -1}",
            "{cpu: 0.0001}",
            "{cpu: .nan}",
            "{cpu: '0,5'}",
            "{cpus: 1}",
        ] {
            assert!(read(yaml).is_err(), "{yaml}");
        }
    }

    #[test]
    fn a_capacity_that_is_left_out_has_no_bound_and_one_of_zero_has() {
        let wanted: Resources = "cpu=2,memory=1G".parse().unwrap();
        assert_eq!(wanted.beyond("cpu=0.5".parse().unwrap()).to_string(), "cpu=1.5");
        assert_eq!(wanted.beyond("cpu=2,memory=0".parse().unwrap()).to_string(), "memory=1G");
    }
}
