//! What holds for any input to the three parsers. Each function panics if it does not.
//!
//! The fuzz targets in `fuzz/` include this file too, so it uses nothing but the model.

use crate::model::document::{Document, Tolerance};
use crate::model::{FieldError, Labels, Manifest, Report, Selector};

pub fn selector(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let selector: Selector = match text.parse() {
        Ok(selector) => selector,
        Err(error) => return is_fit_to_show(&error.to_string()),
    };
    assert_eq!(selector.to_string(), text.trim(), "it is shown as it was typed");
    assert_eq!(selector == Selector::all(), text.trim() == "*", "only * tests nothing");
    let stored: Selector = serde_json::from_value(serde_json::json!(selector)).expect("its JSON reads back");
    assert_eq!(stored, selector);

    // Servers read each other's selectors in this spelling.
    let canonical: Selector = selector.canonical().parse().expect("its canonical spelling reads back");
    assert_eq!(canonical, selector);
    assert_eq!(canonical.canonical(), selector.canonical());
    assert!(
        selector.canonical().len() <= text.len(),
        "the canonical spelling could pass the limit on length"
    );

    // The indexes look only at objects that have the demanded label.
    if selector.demanded_label().is_some() {
        assert!(!selector.matches(&Labels::default()));
    }
}

pub fn manifest(bytes: &[u8]) {
    let read = |document: &Document| document.read::<Manifest>()?.checked();
    let parsed = Manifest::parse(bytes);
    for document in [Document::from_json(bytes), Document::from_yaml(bytes)].into_iter().flatten() {
        assert_eq!(
            read(&document).as_ref().ok(),
            parsed.as_ref().ok(),
            "the content type changes its meaning"
        );
        // `apply` sends on what it has read in this form.
        let sent = Document::from_yaml(document.to_flow_yaml().as_bytes()).map_err(FieldError::from);
        assert_eq!(
            sent.and_then(|sent| read(&sent)).as_ref().ok(),
            parsed.as_ref().ok(),
            "flow YAML changes its meaning"
        );
    }
    let manifest = match parsed {
        Ok(manifest) => manifest,
        Err(error) => return is_fit_to_show(&error.message),
    };

    let json = serde_json::to_vec(&manifest).expect("it can be written");
    let copies = [
        ("parsed again", Manifest::parse(&json)),
        ("sent back", Document::from_json(&json).map_err(FieldError::from).and_then(|sent| read(&sent))),
        ("patched with nothing", read(&Document::of(&manifest))),
        ("read by an agent", serde_json::from_slice(&json).map_err(|error| FieldError::new("", error))),
    ];
    for (how, copy) in copies {
        let copy = copy.unwrap_or_else(|error| panic!("it is refused when {how}: {error}"));
        assert_eq!((copy.sha(), &copy), (manifest.sha(), &manifest), "it changes when {how}");
    }

    manifest.warnings().iter().for_each(|warning| is_fit_to_show(warning));
    let redacted = manifest.redacted();
    assert!(redacted == manifest || redacted.checked().is_err(), "a viewer's copy could replace the secrets");
}

pub fn report(bytes: &[u8]) {
    let read = |document: Result<Document, _>| {
        document.map_err(FieldError::from)?.read_tolerating::<Report>(Tolerance::Fields)
    };
    let (as_json, as_yaml) = (read(Document::from_json(bytes)), read(Document::from_yaml(bytes)));
    let direct = Report::from_plain_json(bytes);
    if let (Some(direct), Ok(as_json)) = (&direct, &as_json) {
        assert_eq!(direct, as_json, "it means something else as a document");
    }
    if let (Ok(as_json), Ok(as_yaml)) = (&as_json, &as_yaml) {
        assert_eq!(as_json, as_yaml, "JSON means something else as YAML");
    }
    for outcome in [as_json, as_yaml].into_iter().chain(direct.map(Ok)) {
        match outcome.and_then(|report| report.check().map(|()| report)) {
            Ok(report) => accepted_report(&report),
            Err(error) => is_fit_to_show(&error.message),
        }
    }
}

fn accepted_report(report: &Report) {
    let json = serde_json::to_vec(report).expect("it can be written");
    let again = Document::from_json(&json).ok().and_then(|sent| sent.read::<Report>().ok());
    assert_eq!(again.as_ref(), Some(report), "it changes when it is sent again");
    assert_eq!(Report::from_plain_json(&json).as_ref(), Some(report), "an agent's report needs a document");
    for pod in &report.pods {
        let reality = pod.to_reality();
        assert!(pod.agrees_with(&reality), "the same report again would be a change");
        for (text, limit) in [(&reality.message, 1024), (&reality.log_tail, 4096)] {
            let text = text.as_deref().unwrap_or_default();
            assert!(text.len() <= limit, "{} bytes are stored, where the limit is {limit}", text.len());
            assert!(!text.contains('\0'), "Postgres cannot hold NUL");
        }
    }
}

/// However large or hostile the input, a message about it is one short line.
fn is_fit_to_show(message: &str) {
    // Two quotations of 80 characters, each of which may take ten bytes to escape, and a sentence.
    const LONGEST: usize = 2048;
    assert!((1..=LONGEST).contains(&message.len()), "a message of {} bytes: {message:?}", message.len());
    assert!(!message.contains(char::is_control), "a message with a control character: {message:?}");
}
