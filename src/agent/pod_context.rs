//! What a pod's commands have in common, whichever runtime runs them: their variables and their marks.

use std::collections::BTreeMap;
use std::path::Path;

use super::pod_dir::PodDir;
use super::run::{Program, Run, Status};

/// The marks by which a program's processes, and a supervisor's, are found.
pub const PROGRAM: &str = "POD_PROGRAM";
pub const INSTANCE: &str = "POD_INSTANCE";

type Variables = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub struct PodContext<'a> {
    pub dir: &'a PodDir,
    pub run: &'a Run,
    pub status: &'a Status,
}

impl PodContext<'_> {
    /// The pod's variables, overridden by the program's `env`. `root` is the folder that it starts in.
    pub fn variables(self, program: &Program, root: &Path) -> Variables {
        let mut variables = self.run.variables.clone();
        variables.extend(self.status.port.map(|port| ("PORT".to_owned(), port.to_string())));
        variables.insert("LAUNCHABLE_ID".to_owned(), program.launchable.clone());
        variables.insert("LAUNCHABLE_ROOT".to_owned(), root.display().to_string());
        variables.insert("RESTART_TIMEOUT".to_owned(), program.stop_timeout.duration().as_secs().to_string());
        let env: Vec<_> =
            program.env.iter().map(|(name, value)| (name.clone(), fill_in(value, &variables))).collect();
        variables.extend(env);
        variables
    }
}

/// Replaces each `${NAME}` that is known. Any other stays, since it may be meant for a shell.
pub fn fill_in(text: &str, variables: &Variables) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some([variables.get(name)?.as_str(), rest])) {
            Some(value_and_rest) => filled.extend(value_and_rest),
            None => filled.extend(["${", piece]),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::run::samples;

    #[test]
    fn only_known_names_are_filled_in_and_only_once() {
        let variables = [("PORT", "80"), ("A", "${PORT}")].map(|(k, v)| (k.to_owned(), v.to_owned())).into();
        for (text, filled) in [
            (":${PORT}/${PORT}", ":80/80"),
            ("${A}", "${PORT}"),
            ("$PORT ${OTHER} ${ ${PORT", "$PORT ${OTHER} ${ ${PORT"),
            ("${X:-${PORT}}", "${X:-80}"),
        ] {
            assert_eq!(fill_in(text, &variables), filled);
        }
    }

    #[test]
    fn the_manifests_env_can_use_the_pods_variables_and_overrides_them() {
        let run = samples::run();
        let mut program = run.programs["server"].clone();
        program.env.insert("LISTEN".to_owned(), "${NODE_ADDRESS}:${PORT}".to_owned());
        program.env.insert("POD_ID".to_owned(), "mine".to_owned());
        let context = PodContext { dir: &PodDir::new("/".into()), run: &run, status: &samples::status() };
        let variables = context.variables(&program, Path::new("/"));
        assert_eq!(variables["LISTEN"], "127.0.0.1:8080");
        assert_eq!(variables["POD_ID"], "mine");
    }
}
