//! The one way out for text. Nothing that passes here can move the cursor or reorder a line.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

/// The reader of standard output has gone, as `head` does once it has enough.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

/// Prints lines on standard output.
pub fn say(text: impl Display) -> anyhow::Result<()> {
    writeln!(std::io::stdout(), "{}", printable(&text.to_string())).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

/// Lets a command go on although nobody reads its output. A closed pipe otherwise ends it with the exit
/// code 0, which would leave its work half done or hide its failure.
pub fn ignore_closed_pipe(printed: anyhow::Result<()>) -> anyhow::Result<()> {
    printed.or_else(|error| if error.is::<ClosedPipe>() { Ok(()) } else { Err(error) })
}

/// Prints lines on standard error. If that fails, there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&text.to_string()));
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {}", one_line(&text.to_string())));
}

/// For a table's cell or a status line, where a line break could pass for another row.
pub fn one_line(text: &str) -> String {
    printable(&text.replace(['\n', '\t'], " "))
}

pub fn indented(text: &str, margin: &str) -> String {
    let lines = text.lines().map(|line| format!("{margin}{}", line.replace('\t', "    ")));
    lines.collect::<Vec<_>>().join("\n")
}

/// Escapes control characters as JSON does, so JSON that passes through keeps its meaning.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let moves_the_cursor = c.is_control() && !matches!(c, '\n' | '\t');
        let changes_the_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if moves_the_cursor || changes_the_direction {
            shown.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_shown_and_not_obeyed() {
        assert_eq!(one_line("a\x1b[2J\r\n\u{9b}é\u{202e}"), r"a\u001b[2J\u000d \u009bé\u202e");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let text = "\x1b\x7f\u{9b}\\\u{202e}\n";
        let shown = printable(&serde_json::to_string(text).unwrap());
        assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
    }
}
