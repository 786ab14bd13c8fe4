//! `rollfarm completions`.

use crate::cli::output::terminal::say;

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> anyhow::Result<()> {
        // The generator panics if its writer fails, as a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "rollfarm", &mut script);
        say(String::from_utf8(script)?.trim_end())
    }
}
