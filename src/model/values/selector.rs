//! Label selectors, in Kubernetes' grammar, with `*` for "all".

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use super::labels::{LabelKey, Labels, MAX_LABEL_PART, check_value};
use super::matcher::{Demand, Matcher, Test};
use super::names::{MAX_HOST_NAME, NodeName};
use super::text::{ParseError, quoted, text_type};
use crate::model::FieldError;

/// The key under which every node carries its own name.
pub(in crate::model) const NODE_KEY: &str = "node";
/// Room to name several hundred nodes one by one.
const MAX_SELECTOR_BYTES: usize = 16 * 1024;

/// A test on labels, such as `role=web,zone in (a,b),!canary`.
///
/// It is shown as it was typed. Two selectors are equal when they make the same tests.
#[derive(Debug, Clone)]
pub struct Selector(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    text: String,
    /// Sorted, without repeats.
    requirements: Vec<(LabelKey, Test)>,
    /// Made at first use, since most selectors that are read, such as those of past releases, match nothing.
    for_labels: OnceLock<Box<Matcher>>,
    /// For a node's name, and for its labels.
    for_nodes: OnceLock<Box<(Demand, Matcher)>>,
}

text_type!(
    Selector,
    "A label selector: requirements joined by commas, each `k=v`, `k!=v`, `k in (a,b)`, `k notin (a,b)`, `k`, `!k`, \
     `k>1` or `k<1`. `*` matches all; blank is refused.",
    "role=web,zone in (a,b)"
);

impl Selector {
    /// The selector that matches everything.
    pub fn all() -> Self {
        Self::of("*", Vec::new())
    }

    fn of(text: &str, requirements: Vec<(LabelKey, Test)>) -> Self {
        let (for_labels, for_nodes) = Default::default();
        Self(Arc::new(Parsed { text: text.to_owned(), requirements, for_labels, for_nodes }))
    }

    fn requirements(&self) -> impl Iterator<Item = (&str, &Test)> {
        self.0.requirements.iter().map(|(key, test)| (key.as_str(), test))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.for_labels.get_or_init(|| Matcher::of(self.requirements()).into()).matches(labels)
    }

    pub(crate) fn matches_node(&self, name: &NodeName, labels: &Labels) -> bool {
        let (of_name, of_labels) = &**self.0.for_nodes.get_or_init(|| {
            let (of_name, of_labels): (Vec<_>, Vec<_>) =
                self.requirements().partition(|(key, _)| *key == NODE_KEY);
            let in_lower_case =
                |names: &[String]| names.iter().map(|name| name.to_ascii_lowercase()).collect();
            let of_name = of_name.into_iter().map(|(_, test)| match test {
                Test::In(names) => Test::In(in_lower_case(names)),
                Test::NotIn(names) => Test::NotIn(in_lower_case(names)),
                other => other.clone(),
            });
            Box::new((Demand::of(of_name), Matcher::of(of_labels.into_iter())))
        });
        of_name.is_met_by(name.as_str()) && of_labels.matches(labels)
    }

    /// Whether `outer` matches all that this does, as far as their tests show one by one.
    pub(crate) fn lies_within(&self, outer: &Self) -> bool {
        let is_among = |some: &[String], all: &[String]| some.iter().all(|value| all.contains(value));
        let implies = |inner: &Test, outer: &Test| match (inner, outer) {
            (Test::In(inner), Test::In(outer)) => is_among(inner, outer),
            (Test::NotIn(inner), Test::NotIn(outer)) => is_among(outer, inner),
            (Test::In(_), Test::Exists) => true,
            _ => inner == outer,
        };
        outer.requirements().all(|(key, test)| {
            self.requirements().any(|(own_key, own_test)| own_key == key && implies(own_test, test))
        })
    }

    /// The selector for what both match. Both must have passed [`Selector::check_as_confinement`].
    pub(crate) fn and(&self, other: &Self) -> Self {
        if self.lies_within(other) {
            return self.clone();
        }
        if other.lies_within(self) {
            return other.clone();
        }
        let mut requirements = [self, other].map(|one| one.0.requirements.as_slice()).concat();
        requirements.sort();
        requirements.dedup();
        Self::of(&format!("{self},{other}"), requirements)
    }

    /// Such as "role=web (confined to team=shop)".
    pub(crate) fn in_words_within(&self, confinement: Option<&Self>) -> String {
        confinement
            .map_or_else(|| self.to_string(), |confinement| format!("{self} (confined to {confinement})"))
    }

    /// A run may have two confinements, its task's and its deployment's, and they must fit in one selector.
    pub(crate) fn check_as_confinement(selector: Option<&Self>, field: &str) -> Result<(), FieldError> {
        const MOST_BYTES: usize = MAX_SELECTOR_BYTES / 4;
        match selector.filter(|selector| selector.0.text.len() > MOST_BYTES) {
            Some(_) => Err(FieldError::new(field, format!("is at most {MOST_BYTES} bytes"))),
            None => Ok(()),
        }
    }

    /// A key that whatever matches must have, and the values that it may have.
    pub(crate) fn demanded_label(&self) -> Option<(&str, &[String])> {
        self.0.requirements.iter().find_map(|(key, test)| match test {
            Test::In(values) => Some((key.as_str(), values.as_slice())),
            Test::Exists | Test::Absent | Test::NotIn(_) | Test::Above(_) | Test::Below(_) => None,
        })
    }

    /// Whether it compares a label with empty text, as `env=` does.
    pub(crate) fn has_empty_value(&self) -> bool {
        self.requirements().any(|(_, test)| match test {
            Test::In(values) | Test::NotIn(values) => values.iter().any(String::is_empty),
            Test::Exists | Test::Absent | Test::Above(_) | Test::Below(_) => false,
        })
    }

    /// The one spelling that all equal selectors share. It is their shortest, so it is within the limit on length.
    pub(crate) fn canonical(&self) -> String {
        let spell = |(key, test): &(LabelKey, Test)| match test {
            Test::Exists => key.to_string(),
            Test::Absent => format!("!{key}"),
            Test::In(values) if values.len() == 1 => format!("{key}={}", values[0]),
            Test::NotIn(values) if values.len() == 1 => format!("{key}!={}", values[0]),
            Test::In(values) => format!("{key} in({})", values.join(",")),
            Test::NotIn(values) => format!("{key} notin({})", values.join(",")),
            Test::Above(number) => format!("{key}>{number}"),
            Test::Below(number) => format!("{key}<{number}"),
        };
        match self.0.requirements.as_slice() {
            [] => "*".to_owned(),
            requirements => requirements.iter().map(spell).collect::<Vec<_>>().join(","),
        }
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.0.requirements == other.0.requirements
    }
}

impl Eq for Selector {}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.text)
    }
}

impl FromStr for Selector {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        match text {
            "" => return Err(ParseError("a selector cannot be blank: write * to match all".to_owned())),
            "*" => return Ok(Self::all()),
            _ if text.len() > MAX_SELECTOR_BYTES => {
                return Err(ParseError(format!("a selector is at most {MAX_SELECTOR_BYTES} bytes")));
            }
            _ => {}
        }
        let mut in_list = false;
        let mut requirements = text
            .split(|c| {
                in_list = c == '(' || (in_list && c != ')');
                c == ',' && !in_list
            })
            .map(|part| parse_requirement(part.trim()))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| ParseError(format!("in selector {}: {error}", quoted(text))))?;
        requirements.sort();
        requirements.dedup();
        Ok(Self::of(text, requirements))
    }
}

fn parse_requirement(text: &str) -> Result<(LabelKey, Test), ParseError> {
    if text.is_empty() {
        return Err(ParseError("a comma has nothing on one side".to_owned()));
    }
    if let Some(key) = text.strip_prefix('!') {
        return Ok((key.trim_start().parse()?, Test::Absent));
    }
    let key_end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len());
    let key: LabelKey = text[..key_end].parse()?;
    let rest = text[key_end..].trim_start();
    let max_len = if key.as_str() == NODE_KEY { MAX_HOST_NAME } else { MAX_LABEL_PART };
    let value = |text: &str| check_value(text.trim(), max_len).map(|()| text.trim().to_owned());
    let number = |text: &str| {
        text.trim()
            .parse()
            .map_err(|_| ParseError(format!("{} after < or > is not a whole number", quoted(text))))
    };
    let list = |text: &str| {
        let inside = text.trim().strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let inside = inside.filter(|inside| !inside.trim().is_empty()).ok_or_else(|| {
            ParseError("in and notin take one or more values in parentheses, as in zone in (a,b)".to_owned())
        })?;
        let mut values = inside.split(',').map(value).collect::<Result<Vec<_>, _>>()?;
        values.sort();
        values.dedup();
        Ok::<_, ParseError>(values)
    };

    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(text) = rest.strip_prefix("!=") {
        Test::NotIn(vec![value(text)?])
    } else if let Some(text) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
        Test::In(vec![value(text)?])
    } else if let Some(text) = rest.strip_prefix('>') {
        Test::Above(number(text)?)
    } else if let Some(text) = rest.strip_prefix('<') {
        Test::Below(number(text)?)
    } else if let Some(text) = rest.strip_prefix("notin") {
        Test::NotIn(list(text)?)
    } else if let Some(text) = rest.strip_prefix("in") {
        Test::In(list(text)?)
    } else {
        return Err(ParseError(format!(
            "expected =, ==, !=, in, notin, <, > or a comma after {key}, but found {}",
            quoted(rest)
        )));
    };
    Ok((key, test))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(text: &str) -> Selector {
        text.parse().unwrap()
    }

    #[test]
    fn every_operator_tests_what_it_says() {
        let labels = Labels::from_pairs([("role", "web"), ("cpus", "8"), ("a.io/x", "")]).unwrap();
        let matching = [
            "*",
            "role",
            "!gpu",
            "role=web",
            "role == web",
            "role!=db",
            "gpu!=yes",
            "role in (db, web)",
            "role notin(db)",
            "gpu notin (a)",
            "cpus>4",
            "cpus < 9",
            "a.io/x=",
            "a.io/x in (a,)",
            "role=web , cpus>7",
        ];
        let missing = [
            "gpu",
            "!role",
            "role=db",
            "role=Web",
            "role!=web",
            "gpu in (a)",
            "role notin (db,web)",
            "cpus>8",
            "role>1",
            "gpu<1",
            "gpu=",
            "role=web,gpu",
        ];
        for text in matching {
            assert!(selector(text).matches(&labels), "{text}");
        }
        for text in missing {
            assert!(!selector(text).matches(&labels), "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused_and_never_means_all() {
        let malformed = [
            "",
            " ",
            ",",
            "a,",
            "a=b,,c",
            "=b",
            "a=b=c",
            "a b",
            "a in b",
            "a in ()",
            "a in (b",
            "a in (b))",
            "!a=b",
            "!",
            "a>b",
            "a=b c",
            "*,a",
            "a=*",
            "a=é",
            "a/b/c",
            "A.io/x",
            "a inside (b)",
            "a=\0",
        ];
        for text in malformed {
            assert!(text.parse::<Selector>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_node_matches_its_own_name_in_any_case() {
        let name = "web-1".parse().unwrap();
        let none = Labels::default();
        assert!(selector("node=WEB-1").matches_node(&name, &none));
        assert!(!selector("node notin (web-1,web-2)").matches_node(&name, &none));
        assert!(!selector("node=web-10").matches_node(&name, &none));
    }

    #[test]
    fn several_tests_of_one_key_must_all_pass() {
        let labels = Labels::from_pairs([("cpus", "8")]).unwrap();
        for text in ["cpus>1,cpus>7,cpus<9,cpus<99", "cpus in (4,8),cpus in (8,16)", "cpus!=1,cpus!=9,cpus"] {
            assert!(selector(text).matches(&labels), "{text}");
        }
        for text in
            ["cpus>1,cpus>8", "cpus<8,cpus<99", "cpus=8,cpus in (4,16)", "cpus!=9,cpus!=8", "cpus,!cpus"]
        {
            assert!(!selector(text).matches(&labels), "{text}");
        }
    }

    #[test]
    fn a_selector_lies_within_another_only_if_it_is_as_narrow() {
        for (inner, outer, is_within) in [
            ("team=shop", "team=shop", true),
            ("team=shop,zone=a", "team=shop", true),
            ("team=shop", "team in (shop,search)", true),
            ("team=shop", "team", true),
            ("team notin (a,b)", "team!=a", true),
            ("team=shop", "*", true),
            ("*", "team=shop", false),
            ("team", "team=shop", false),
            ("team in (shop,search)", "team=shop", false),
            ("team=shop", "team=shop,zone=a", false),
            ("team!=a", "team notin (a,b)", false),
            ("crew=shop", "team=shop", false),
        ] {
            assert_eq!(selector(inner).lies_within(&selector(outer)), is_within, "{inner} in {outer}");
            let both = selector(inner).and(&selector(outer));
            assert!(both.lies_within(&selector(inner)) && both.lies_within(&selector(outer)));
            assert_eq!(selector(&both.to_string()), both);
        }
    }

    #[test]
    fn spelling_and_order_do_not_make_selectors_differ() {
        let (one, other) = (selector("b in (y,x), a=1"), selector("a in (1),b in (x,y)"));
        assert_eq!(one, other);
        assert_eq!(one.canonical(), other.canonical());
        assert_eq!(selector(&one.canonical()), one);
    }

    #[test]
    fn the_canonical_spelling_reads_back_with_an_empty_value_and_at_the_longest() {
        let parts: Vec<_> = (0..MAX_SELECTOR_BYTES / 16).map(|n| format!("{n:07} in(a,b)")).collect();
        for text in ["a=", "a!=", "a in (,)", &parts.join(",")] {
            assert_eq!(selector(&selector(text).canonical()), selector(text));
        }
    }
}
