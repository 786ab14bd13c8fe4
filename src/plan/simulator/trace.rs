//! What a replay prints.

use crate::model::{Reason, Record, Txn};

/// A transaction in one line, for a replay.
pub(super) fn describe(txn: &Txn) -> String {
    let code =
        |reason: &Option<Reason>| reason.as_ref().map_or("ok".to_owned(), |reason| reason.code.to_string());
    let writes = txn.writes.iter().map(|write| {
        let what = match &write.after {
            Record::Node(node) => {
                let agent = node.status.agent_version.as_deref().unwrap_or("-");
                format!(
                    "{} {} {} {} {agent}",
                    node.name, node.status.state, node.spec.scheduling, node.spec.labels
                )
            }
            Record::Pod(pod) => {
                let owner = pod.rc().map_or(String::new(), |rc| rc.short());
                let replaces =
                    pod.memo.replaces.as_deref().map_or(String::new(), |(node, _)| format!(" for {node}"));
                let beside = pod.other_version().map_or(String::new(), |other| {
                    format!(
                        ", beside it {} {}",
                        other.rc().map_or(String::new(), |rc| rc.short()),
                        code(&other.status.reason)
                    )
                });
                let draining = if pod.draining.is_some() { ", draining" } else { "" };
                format!(
                    "pod {}/{} {owner}{replaces} {}{beside}{draining}",
                    pod.node,
                    pod.app,
                    code(&pod.status.reason)
                )
            }
            Record::Rc(rc) => {
                let id = rc.id.short();
                let spec = &rc.spec;
                format!("RC {id} x{} on {} {}", spec.replicas, spec.node_selector, code(&rc.status.reason))
            }
            Record::Roll(roll) => {
                format!("roll to {} {} {}", roll.replicas, roll.status.phase, code(&roll.status.reason))
            }
            Record::Run(run) => format!(
                "run {} of the {} {} on {:?}",
                run.id.short(),
                run.origin(),
                run.status.phase,
                run.status.node
            ),
            other => format!("{} {}", other.row().kind(), other.row().key_text()),
        };
        if write.delete { format!("deleted {what}") } else { what }
    });
    writes.collect::<Vec<_>>().join(" | ")
}
