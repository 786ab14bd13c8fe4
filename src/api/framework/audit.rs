//! What a request changes, as an entry for the audit log.
//!
//! Viewers read the log, so it says of an object only what the object's kind has declared fit for it.

use axum::http::Method;
use serde_json::Value;

use super::call::Call;
use crate::model::{AuditEvent, Audited, Difference, Record, ReleaseStatus, Time, Write};
use crate::plan::{self, diff};

const FIELDS_NAMED: usize = 12;
const LONGEST_VALUE: usize = 100;

/// `subject` is the write to the object that the request is about. One of the `others` may end a roll.
pub(super) fn events(call: &Call, subject: &Write, others: &[Write], now: Time) -> Vec<AuditEvent> {
    let mut events = vec![event(call, subject, now)];
    events.extend(plan::audit::changes_of_state(&call.api.feed.view(), others, now));
    events.into_iter().map(|event| event.by(&call.caller.spec().name, call.caller.id())).collect()
}

fn event(call: &Call, write: &Write, now: Time) -> AuditEvent {
    let is_action = call.head.method == Method::POST && !call.key.is_empty();
    let (action, parts) = match &write.before {
        _ if write.delete => ("delete", vec![summary(&write.after), forced(call)]),
        None => ("create", vec![summary(&write.after), release(None, &write.after)]),
        Some(before) => {
            let action = if is_action {
                call.head.uri.path().rsplit('/').next().unwrap_or_default()
            } else {
                "update"
            };
            (
                action,
                vec![
                    changes(before, &write.after),
                    release(Some(before), &write.after),
                    waiver(before, &write.after),
                ],
            )
        }
    };
    let detail = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    AuditEvent::about(&write.after, action, detail, now)
}

fn forced(call: &Call) -> Option<String> {
    call.flag("force").is_ok_and(|force| force).then(|| "forced".to_owned())
}

fn waiver(before: &Record, after: &Record) -> Option<String> {
    let is_waived = |record: &Record| matches!(record, Record::Roll(roll) if roll.waits_for_no_gate());
    (is_waived(after) && !is_waived(before)).then(|| "forced, so it waits for no gate".to_owned())
}

fn summary(record: &Record) -> Option<String> {
    let text = record.row().audit_summary().filter(|text| !text.is_empty())?;
    Some(cut(text, 4 * LONGEST_VALUE))
}

fn release(before: Option<&Record>, after: &Record) -> Option<String> {
    fn status(record: &Record) -> Option<&ReleaseStatus> {
        match record {
            Record::Deployment(one) => Some(&one.status),
            Record::DaemonSet(one) => Some(&one.status),
            _ => None,
        }
    }
    let started = status(after)
        .filter(|after| before.and_then(status).is_none_or(|was| was.release != after.release))?;
    Some(format!("starts {} of {}", started.newest_release(), started.manifest_sha.short()))
}

fn changes(before: &Record, after: &Record) -> Option<String> {
    let [from, to] =
        [before, after].map(|record| serde_json::from_str::<Value>(&record.row().json()).unwrap_or_default());
    let mut parts: Vec<_> =
        diff::of_values(&from, &to).into_iter().filter_map(|difference| change(after, difference)).collect();
    if parts.len() > FIELDS_NAMED {
        let more = parts.split_off(FIELDS_NAMED).len();
        parts.push(format!("{more} more"));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn change(object: &Record, Difference { path, from, to, .. }: Difference) -> Option<String> {
    let field = match path.split_once('.') {
        Some(("status", _)) | None => &path,
        Some((top, _)) => top,
    };
    let shown = |value: Value| match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => cut(text, LONGEST_VALUE),
        other => cut(other.to_string(), LONGEST_VALUE),
    };
    match object.row().audit_of(field) {
        Audited::Nothing => None,
        Audited::Name => Some(format!("{} changed", cut(path, LONGEST_VALUE))),
        Audited::Values => Some(format!("{}: {} -> {}", cut(path, LONGEST_VALUE), shown(from), shown(to))),
    }
}

fn cut(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str("...");
    }
    text
}
