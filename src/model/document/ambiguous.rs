//! Unquoted scalars in `config` that are text here, and a boolean or a number to other readers of YAML.
//!
//! Reading them any other way would change the sha of their manifests, so they get a warning.

use super::Document;
use super::read::{as_bool, as_number};

const MOST_NAMED: usize = 3;
const MOST_CHARS_OF_A_KEY: usize = 30;

/// The paths name keys and never values, which may be secret.
#[derive(Default)]
struct Findings {
    first_paths: Vec<String>,
    count: usize,
}

impl Document {
    /// For a request's body, which may hold a manifest.
    pub fn config_warning_in_body(&self) -> Option<String> {
        match self.get("new_rc").unwrap_or(self).get("manifest")? {
            Self::Text(yaml) | Self::Plain(yaml) => Self::from_yaml(yaml.as_bytes()).ok()?.config_warning(),
            manifest => manifest.config_warning(),
        }
    }

    /// For a manifest.
    pub fn config_warning(&self) -> Option<String> {
        let mut findings = Findings::default();
        findings.look_in(self.get("config")?, &mut Vec::new());
        let Findings { first_paths, count } = findings;
        let others = match count - first_paths.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (count > 0).then(|| {
            format!(
                "the program gets these as text, and not as a boolean or a number: {}{others}. Write true, \
                 false or a decimal number, or use quotes if text is meant; a key is always text",
                first_paths.join(", ")
            )
        })
    }
}

impl Findings {
    fn look_in<'a>(&mut self, value: &'a Document, keys: &mut Vec<&'a str>) {
        match value {
            Document::Plain(text) if is_typed_only_elsewhere(text) => self.add("", keys),
            Document::Null | Document::Plain(_) | Document::Text(_) => {}
            Document::List(items) => items.iter().for_each(|item| self.look_in(item, keys)),
            Document::Map(entries) => {
                for entry in entries {
                    keys.push(&entry.key);
                    if entry.is_key_plain
                        && (as_bool(&entry.key).is_some() || looks_like_a_number(&entry.key))
                    {
                        self.add("the key ", keys);
                    }
                    self.look_in(&entry.value, keys);
                    keys.pop();
                }
            }
        }
    }

    fn add(&mut self, prefix: &str, keys: &[&str]) {
        self.count += 1;
        if self.first_paths.len() < MOST_NAMED {
            let steps: String = keys.iter().map(|key| format!(".{key:.MOST_CHARS_OF_A_KEY$}")).collect();
            self.first_paths.push(format!("{prefix}config{steps}"));
        }
    }
}

fn is_typed_only_elsewhere(text: &str) -> bool {
    let is_a_boolean = ["yes", "no", "on", "off"].iter().any(|word| text.eq_ignore_ascii_case(word));
    is_a_boolean || (looks_like_a_number(text) && as_number(text).is_none())
}

/// To YAML 1.1 or 1.2.
fn looks_like_a_number(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let has_only_digits = |digits: &str, radix| {
        digits.starts_with(|c: char| c.is_digit(radix))
            && digits.chars().all(|c| c == '_' || c.is_digit(radix))
    };
    match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => has_only_digits(digits, 16),
        Some(("0o", digits)) => has_only_digits(digits, 8),
        Some(("0b", digits)) => has_only_digits(digits, 2),
        _ if unsigned.eq_ignore_ascii_case(".inf") || unsigned.eq_ignore_ascii_case(".nan") => true,
        _ => has_only_digits(&unsigned.replacen('.', "", 1), 10),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The warning must be the same after the CLI has passed the document on.
    fn warning(config: &str) -> Option<String> {
        let typed = Document::from_yaml(format!("config: {config}").as_bytes()).unwrap();
        let passed_on = Document::from_yaml(typed.to_flow_yaml().as_bytes()).unwrap();
        assert_eq!(passed_on.config_warning(), typed.config_warning(), "{config}");
        typed.config_warning()
    }

    #[test]
    fn what_other_readers_take_for_a_boolean_or_a_number_is_named_unless_it_is_quoted() {
        for value in
            ["off", "Yes", "0644", "0o644", "0x1F", "1_000", "+3", ".5", "-.inf", "99999999999999999999"]
        {
            assert!(
                warning(&format!("{{a: [{value}]}}")).is_some_and(|said| said.contains(": config.a. ")),
                "{value}"
            );
            assert_eq!(warning(&format!("{{a: ['{value}']}}")), None, "{value}");
        }
        assert!(warning("{ports: {8080: a}}").unwrap().contains(": the key config.ports.8080. "));
        assert_eq!(
            warning("{'8080': a, on: [true, 1, -1.5, 1e3, 1.2.3, 10.0.0.1, 0xford, ., _, offer]}"),
            None
        );
    }

    #[test]
    fn many_findings_under_a_long_key_make_a_short_warning() {
        let said = warning(&format!("{{? {} : [{}]}}", "k".repeat(100_000), "no,".repeat(20_000))).unwrap();
        assert!(said.len() < 400 && said.contains(" and 19997 more"), "{said}");
    }
}
