//! What an agent says is wrong with a pod, and when it will try again.
//!
//! A report has one text for both, `CAUSE (next try at TIME)`. That is the form of 0.1.0, whose servers
//! refuse a report with one more field, and it is what people read. So the text stays, and this is the
//! one place that writes it and takes it apart.

use std::fmt;

use crate::model::Time;

const BEFORE_NEXT_TRY: &str = " (next try at ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PodMessage {
    /// A clause, such as "main exited with code 3".
    pub cause: String,
    /// Written to the second.
    pub next_try: Option<Time>,
}

impl PodMessage {
    /// Text in any other form, as a third party's agent may send, is all cause.
    pub fn parse(text: &str) -> Self {
        let with_next_try = || {
            let (cause, time) = text.strip_suffix(')')?.rsplit_once(BEFORE_NEXT_TRY)?;
            Some(Self { cause: cause.to_owned(), next_try: Some(time.parse().ok()?) })
        };
        with_next_try().unwrap_or_else(|| Self { cause: text.to_owned(), next_try: None })
    }
}

impl fmt::Display for PodMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        match self.next_try {
            Some(time) => write!(f, "{BEFORE_NEXT_TRY}{})", time.brief()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_of_0_1_0_is_read_and_written() {
        let text = "main cannot start: not found (os error 2) (next try at 2026-03-01T12:00:05Z)";
        let message = PodMessage {
            cause: "main cannot start: not found (os error 2)".to_owned(),
            next_try: Some("2026-03-01T12:00:05Z".parse().unwrap()),
        };
        assert_eq!(PodMessage::parse(text), message);
        assert_eq!(message.to_string(), text);
    }

    #[test]
    fn any_other_text_is_all_cause() {
        for text in ["", "not found (os error 2)", "down (next try at noon)", "cut (next try at 2026-03"] {
            assert_eq!(PodMessage::parse(text), PodMessage { cause: text.to_owned(), next_try: None });
        }
    }
}
