//! Hiding the values of secrets in what a pod says.
//!
//! A supervisor masks output on its way to the log. So no reader of a log needs the values, and those of
//! an earlier version stay hidden after the host has forgotten them.

use foldhash::HashMap;
use percent_encoding::percent_decode_str;

const STARS: &[u8] = b"***";
/// Anything shorter turns up in ordinary output, where a mask would garble the text and give the value away.
const SHORTEST_VALUE: usize = 4;
/// A line of a longer value must be this long, which spares `}` and `else`.
const SHORTEST_LINE: usize = 8;

#[derive(Default)]
pub struct Mask {
    /// The texts to hide, by their first bytes. The longest come first.
    by_start: HashMap<[u8; SHORTEST_VALUE], Vec<Vec<u8>>>,
}

/// What a text begins with.
enum Start {
    Plain,
    Secret {
        length: usize,
    },
    /// The text ends where a secret would go on.
    Undecided,
}

impl Mask {
    pub fn of<'a>(values: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut mask = Self::default();
        for value in values {
            // A shell drops the newline at a value's end.
            mask.add(value.trim_ascii());
            let lines = value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
            for line in lines.filter(|line| line.len() >= SHORTEST_LINE) {
                mask.add(line);
                passwords_in(line).iter().for_each(|password| mask.add(password));
            }
        }
        for texts in mask.by_start.values_mut() {
            texts.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
            texts.dedup();
        }
        mask
    }

    fn add(&mut self, text: &[u8]) {
        if let Some(start) = text.first_chunk() {
            self.by_start.entry(*start).or_default().push(text.to_vec());
        }
    }

    /// For a text that is complete.
    pub fn apply(&self, text: &[u8]) -> Vec<u8> {
        self.split(text, true).0
    }

    /// For a text that will go on. What may be the start of a secret is left in `pending`.
    pub fn take_decided(&self, pending: &mut Vec<u8>) -> Vec<u8> {
        let (masked, undecided) = self.split(pending, false);
        pending.drain(..pending.len() - undecided);
        masked
    }

    /// Returns the masked text, and the count of bytes at the end that it leaves out.
    fn split(&self, text: &[u8], is_complete: bool) -> (Vec<u8>, usize) {
        if self.by_start.is_empty() {
            return (text.to_vec(), 0);
        }
        let mut masked = Vec::with_capacity(text.len());
        let mut rest = text;
        while let [first, others @ ..] = rest {
            match self.start_of(rest, is_complete) {
                Start::Plain => {
                    masked.push(*first);
                    rest = others;
                }
                Start::Secret { length } => {
                    masked.extend(STARS);
                    rest = &rest[length..];
                }
                Start::Undecided => break,
            }
        }
        (masked, rest.len())
    }

    fn start_of(&self, text: &[u8], is_complete: bool) -> Start {
        let Some(start) = text.first_chunk() else {
            let may_go_on = !is_complete && self.by_start.keys().any(|start| start.starts_with(text));
            return if may_go_on { Start::Undecided } else { Start::Plain };
        };
        for secret in self.by_start.get::<[u8; SHORTEST_VALUE]>(start).into_iter().flatten() {
            if text.starts_with(secret) {
                return Start::Secret { length: secret.len() };
            }
            if !is_complete && secret.starts_with(text) {
                return Start::Undecided;
            }
        }
        Start::Plain
    }
}

/// The password of a URL, as it is written there and as a driver reads it.
///
/// Database URLs may have several hosts or none, which a parser of web URLs refuses.
fn passwords_in(line: &[u8]) -> Vec<Vec<u8>> {
    let Some((_scheme, rest)) = str::from_utf8(line).ok().and_then(|line| line.split_once("://")) else {
        return Vec::new();
    };
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let in_authority = authority.rsplit_once('@').and_then(|(login, _hosts)| Some(login.split_once(':')?.1));
    let in_query = rest.split(['?', '&', ';']).skip(1).filter_map(|pair| pair.strip_prefix("password="));
    let written = in_authority.into_iter().chain(in_query);
    written.flat_map(|password| [password.into(), percent_decode_str(password).collect()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask() -> Mask {
        let values = [
            "hunter2\n",
            "hunter2-and-more",
            "abc",
            "postgres://shop:p%40ssword@db/shop",
            "jdbc:mysql://db/shop?user=shop&password=letmein",
            "mongodb://shop:on-two-hosts@db1:27017,db2:27017/shop",
            "postgres://shop:on-a-socket@/shop?host=/run/postgresql",
            "{\r\n  first long line\r\n  second long line\r\n}",
            "one\ntwo",
        ];
        Mask::of(values.into_iter().map(str::as_bytes))
    }

    const CASES: [(&str, &str); 9] = [
        ("on-two-hosts, on-a-socket", "***, ***"),
        ("a hunter2, hunter2hunter2.", "a ***, ******."),
        ("hunter2-and-more hunter2-and-less hunhunter2", "*** ***-and-less hun***"),
        ("abc hunter", "abc hunter"),
        ("postgres://shop:p%40ssword@db/shop", "***"),
        ("shop:p%40ssword, p@ssword or letmein?", "shop:***, *** or ***?"),
        (r#""{\n  second long line\n}""#, r#""{\n  ***\n}""#),
        ("{\r\n  first long line\r\n}", "{\r\n  ***\r\n}"),
        ("one\ntwo\none\nthree", "***\none\nthree"),
    ];

    #[test]
    fn values_their_longer_lines_and_their_passwords_are_hidden_however_the_output_is_cut() {
        let mask = mask();
        for (text, wanted) in CASES {
            for size in 1..=text.len() {
                let (mut pending, mut shown) = (Vec::new(), Vec::new());
                for chunk in text.as_bytes().chunks(size) {
                    pending.extend(chunk);
                    shown.extend(mask.take_decided(&mut pending));
                }
                shown.extend(mask.apply(&pending));
                assert_eq!(String::from_utf8(shown).unwrap(), wanted, "in chunks of {size}");
            }
        }
    }

    #[test]
    fn only_what_may_be_the_start_of_a_secret_is_held_back() {
        for (text, held) in [("ready\n", ""), ("it is hunt", "hunt"), ("a h", "h")] {
            let mut pending = text.as_bytes().to_vec();
            mask().take_decided(&mut pending);
            assert_eq!(pending, held.as_bytes());
        }
    }
}
