//! Property tests of the selector, manifest and report parsers.
//!
//! Each parser gets valid input, of which the test knows the meaning, and that input damaged, which
//! has only to keep the [`invariants`]. The seed is fixed; `PROPTEST_RNG_SEED` and `PROPTEST_CASES` override it.

mod inputs;
mod invariants;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::inputs::{Requirement, damaged};
use super::document::Document;
use super::{Labels, Manifest, Report, Selector};

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

fn spelt(requirements: &[Requirement]) -> String {
    requirements.iter().map(|requirement| requirement.text.as_str()).collect::<Vec<_>>().join(",")
}

fn as_json_or_yaml(values: impl Strategy<Value = serde_json::Value>) -> impl Strategy<Value = String> {
    (values, 0..3).prop_map(|(value, style)| match style {
        0 => value.to_string(),
        1 => format!("{value:#}"),
        _ => Document::from(value).to_flow_yaml(),
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_selector_matches_when_each_of_its_requirements_holds(
        requirements in inputs::requirements(),
        labels in inputs::labels(),
    ) {
        let text = spelt(&requirements);
        invariants::selector(text.as_bytes());
        let expected = requirements.iter().all(|requirement| requirement.holds_for(&labels));
        prop_assert_eq!(text.parse::<Selector>()?.matches(&Labels::from_pairs(labels)?), expected);
    }

    #[test]
    fn order_and_repeats_make_no_other_selector(requirements in inputs::requirements()) {
        let reversed: Vec<_> = requirements.iter().rev().chain(&requirements).cloned().collect();
        let (one, other) = (spelt(&requirements).parse::<Selector>()?, spelt(&reversed).parse::<Selector>()?);
        prop_assert_eq!(one.canonical(), other.canonical());
    }

    #[test]
    fn a_damaged_selector_keeps_the_invariants(
        bytes in damaged(inputs::requirements().prop_map(|requirements| spelt(&requirements))),
    ) {
        invariants::selector(&bytes);
    }

    #[test]
    fn a_manifest_has_one_sha_in_every_format_and_encoding(manifest in inputs::manifest()) {
        let (json, yaml) = (format!("{manifest:#}"), Document::from(manifest.clone()).to_flow_yaml());
        invariants::manifest(json.as_bytes());
        let parsed = Manifest::parse(json.as_bytes())?;
        prop_assert_eq!(&serde_json::json!(parsed.config), &manifest["config"]);

        let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = format!("\u{feff}{}", json.replace('\n', "\r\n")).into_bytes();
        for spelling in [format!("# a comment\n---\n{yaml}\n").into_bytes(), utf16, windows] {
            prop_assert_eq!(Manifest::parse(&spelling)?.sha(), parsed.sha());
        }
    }

    #[test]
    fn a_damaged_manifest_keeps_the_invariants(bytes in damaged(as_json_or_yaml(inputs::manifest()))) {
        invariants::manifest(&bytes);
    }

    #[test]
    fn a_valid_report_is_read_whole(report in inputs::report()) {
        let json = report.to_string();
        invariants::report(json.as_bytes());
        let read: Report = Document::from_json(json.as_bytes())?.read()?;
        prop_assert_eq!(read, serde_json::from_value(report)?);
    }

    #[test]
    fn a_damaged_report_keeps_the_invariants(bytes in damaged(as_json_or_yaml(inputs::report()))) {
        invariants::report(&bytes);
    }

    #[test]
    fn a_report_with_a_part_of_another_shape_keeps_the_invariants(report in inputs::reshaped(inputs::report())) {
        invariants::report(report.to_string().as_bytes());
    }

    #[test]
    fn a_manifest_with_a_part_of_another_shape_keeps_the_invariants(manifest in inputs::reshaped(inputs::manifest())) {
        invariants::manifest(manifest.to_string().as_bytes());
    }
}

/// They include an input for each fault that has been mended.
#[test]
fn the_seeds_of_the_fuzzers_keep_the_invariants() {
    let parsers = [
        ("selector", invariants::selector as fn(&[u8])),
        ("manifest", invariants::manifest),
        ("report", invariants::report),
    ];
    for (name, check) in parsers {
        for seed in std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            let path = seed.unwrap().path();
            println!("{}", path.display());
            check(&std::fs::read(path).unwrap());
        }
    }
}
