//! Every public Rust path of 0.1.0. This stops compiling if one is lost.

#![allow(unused_imports, reason = "naming them is the check")]

use rollfarm::client::{Client, Error, Query, Releases, Watch};
use rollfarm::model::{
    Alert, AlertCode, AlertName, Amount, App, AuditEvent, Cause, Counts, DaemonSet, DaemonSetSpec,
    Deployment, DeploymentSpec, Difference, Event, Exclusion, FailingPod, Farm, FieldError, Freeze,
    FreezeSpec, Health, Hold, Info, Intent, Kind, LabelKey, Labels, Launchable, LaunchableType, List, Logs,
    Manifest, Member, Meta, Name, NewRc, Node, NodeName, NodeSpec, NodeState, NodeStatus, Object, OnFailure,
    Overlap, Owner, OwnerKind, Parent, ParentKind, ParseError, Phase, Pod, PodCluster, PodClusterSpec,
    PodKey, PodReport, PodState, PodStatus, Port, Preview, Problem, ProgramLog, PromoteRequest, Rc, RcId,
    RcSpec, RcStatus, Reality, Reason, ReasonCode, Release, ReleaseStatus, Report, RescheduleAfter,
    RestartPolicy, Revision, Role, Roll, RollAction, RollId, RollRequest, RollStatus, RollbackRequest,
    Rollout, Sample, Scheduling, Selector, Serial, Sha, Span, Stage, StatusCheck, Time, Timeline, Token,
    TokenId, TokenSpec, Version, Wave, Webhook, WebhookSpec, WebhookStatus,
};
