//! What earlier agents have left in a data folder, going by its files and by the processes that run.
//!
//! The files alone would not do, since an operator may have removed the folder of a pod that still runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::process::geteuid;

use super::data_dir::DataDir;
use super::pod::LocalPod;
use super::pod_context::INSTANCE;
use super::pod_dir::{PodDir, is_same_file};
use super::process::{Process, ProcessId};
use crate::model::App;

/// Each pod that has a recipe or a process. It reads all of `/proc`.
pub fn find(data_dir: &DataDir) -> Result<BTreeMap<App, LocalPod>> {
    let mut supervisors: BTreeMap<App, BTreeSet<ProcessId>> =
        data_dir.apps()?.into_iter().map(|app| (app, BTreeSet::new())).collect();
    for process in Process::all() {
        if let Some((folder, supervisor)) = as_supervisor(&process).or_else(|| as_orphan(&process))
            && let Some(app) = folder.file_name().and_then(|name| name.to_str()?.parse().ok())
            && data_dir.pod(&app).path() == folder
            && shares_data_folder(&process, &folder)
        {
            supervisors.entry(app).or_default().insert(supervisor);
        }
    }
    let take_over = |(app, found): (App, BTreeSet<ProcessId>)| {
        let pod = LocalPod::new(data_dir.pod(&app), found.into_iter().collect());
        (app, pod)
    };
    Ok(supervisors.into_iter().map(take_over).collect())
}

/// Its pod's folder and itself, if it is a supervisor that this user started.
fn as_supervisor(process: &Process) -> Option<(PathBuf, ProcessId)> {
    let [name, command, folder] = <[String; 3]>::try_from(process.arguments()).ok()?;
    // A child has the same arguments between its fork and its exec, but leads no session.
    let is_supervisor = name == "rollfarm" && command == "supervise" && process.session == process.id.pid;
    let is_own = || fs::metadata(process.id.file("")).is_ok_and(|found| found.uid() == geteuid().as_raw());
    (is_supervisor && is_own()).then(|| (folder.into(), process.id))
}

/// Its pod's folder and its supervisor, if that is dead. A mere variable must get no live process signalled.
fn as_orphan(process: &Process) -> Option<(PathBuf, ProcessId)> {
    let supervisor = ProcessId::of_instance(&process.variable(INSTANCE)?).filter(|id| !id.is_alive())?;
    Some((Path::new(&process.variable("POD_HOME")?).parent()?.to_owned(), supervisor))
}

/// An agent in a container may have another folder under the same path.
fn shares_data_folder(process: &Process, pod_folder: &Path) -> bool {
    let pod = PodDir::new(pod_folder.to_owned());
    let data_folder = pod.data_dir();
    let relative = data_folder.strip_prefix("/").unwrap_or(data_folder);
    is_same_file(&process.id.file("root").join(relative), data_folder)
}
