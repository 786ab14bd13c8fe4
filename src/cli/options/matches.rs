//! What clap knows of a command line and does not put into fields: where each value came from, and its place.

use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

/// Flatten it in before the fields that it is asked about, since clap takes each out as it fills it.
#[derive(Default)]
pub struct Matches(pub ArgMatches);

impl FromArgMatches for Matches {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl Args for Matches {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
