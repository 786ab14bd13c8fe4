//! Logs on standard error, as text or JSON.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct LogArgs {
    /// How log lines are written
    #[arg(long, env = "ROLLFARM_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
    /// What to log: a level such as `debug`, or a list such as `info,rollfarm::farm=debug`
    #[arg(long, env = "ROLLFARM_LOG", default_value = "info", value_name = "FILTER", value_parser = checked_filter)]
    log: String,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn checked_filter(text: &str) -> Result<String, tracing_subscriber::filter::ParseError> {
    EnvFilter::try_new(text).map(|_| text.to_owned())
}

impl LogArgs {
    pub fn init(&self) {
        // sqlx would log slow statements and every notice from Postgres.
        let filter = EnvFilter::new(format!("sqlx=error,{}", self.log));
        let builder = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        // Otherwise a line that cannot be written, as on a full disk, ends in a panic.
        let builder = builder.log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => builder.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => builder.json().flatten_event(true).with_span_list(false).init(),
        }
    }
}
