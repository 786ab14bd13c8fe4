//! A message as it passes through NOTIFY: encrypted, and in pieces that fit.
//!
//! Any role of the database can hear a notification, forge one, or send one again that it has heard.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use sha2::{Digest, Sha256};

use crate::model::{Span, Time};

/// In base64 and with its number, that is under the 8,000 bytes of a payload.
const PIECE_BYTES: usize = 5850;
/// More than the largest answer with logs.
const MAX_MESSAGE_BYTES: usize = 12 << 20;
/// Nobody waits for a message this long, so only those of this age need be remembered.
const LIFETIME: Span = Span::from_secs(30);

type Nonce = [u8; 24];

#[derive(Clone)]
pub(super) struct Key(XChaCha20Poly1305);

/// The pieces so far of the message that is arriving.
#[derive(Default)]
pub(super) struct Pieces {
    sealed: Vec<u8>,
    count: usize,
}

/// The nonces of the messages of the last lifetime or two.
#[derive(Default)]
pub(super) struct Seen {
    newer: HashSet<Nonce>,
    older: HashSet<Nonce>,
    newer_since: Time,
}

pub(super) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    bytes
}

impl Key {
    pub fn new(stored: &[u8]) -> Self {
        Self(XChaCha20Poly1305::new(&Sha256::digest(stored)))
    }

    /// Each payload is `NUMBER/COUNT BASE64`.
    pub fn seal(&self, message: &[u8]) -> Vec<String> {
        let nonce: Nonce = random();
        let ciphertext = self.0.encrypt(&nonce.into(), message).expect("a message is short enough");
        let sealed = [&nonce[..], &ciphertext].concat();
        let count = sealed.len().div_ceil(PIECE_BYTES);
        let payload = |(number, piece)| format!("{number}/{count} {}", BASE64_STANDARD.encode(piece));
        (1..).zip(sealed.chunks(PIECE_BYTES)).map(payload).collect()
    }

    pub fn open(&self, sealed: &[u8]) -> Option<(Nonce, Vec<u8>)> {
        let (nonce, ciphertext) = sealed.split_first_chunk()?;
        Some((*nonce, self.0.decrypt(nonce.into(), ciphertext).ok()?))
    }
}

impl Pieces {
    /// Returns the whole, if this is its last piece.
    pub fn add(&mut self, payload: &str) -> Option<Vec<u8>> {
        let (place, text) = payload.split_once(' ')?;
        let (number, count) = place.split_once('/')?;
        if number == "1" || self.sealed.len() > MAX_MESSAGE_BYTES {
            *self = Self::default();
        }
        number.parse().ok().filter(|number: &usize| *number == self.count + 1)?;
        self.sealed.extend(BASE64_STANDARD.decode(text).ok()?);
        self.count += 1;
        (number == count).then(|| std::mem::take(self).sealed)
    }
}

impl Seen {
    pub fn is_news(&mut self, nonce: Nonce, sent_at: Time, now: Time) -> bool {
        if now - self.newer_since > LIFETIME + LIFETIME {
            self.older = std::mem::take(&mut self.newer);
            self.newer_since = now;
        }
        now - sent_at < LIFETIME && !self.older.contains(&nonce) && self.newer.insert(nonce)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(payloads: &[String]) -> Option<Vec<u8>> {
        let mut pieces = Pieces::default();
        payloads.iter().find_map(|payload| pieces.add(payload))
    }

    #[test]
    fn a_long_message_passes_in_payloads_that_fit_and_opens_with_its_key_alone() {
        let (key, message) = (Key::new(b"one"), b"password ".repeat(10_000));
        let payloads = key.seal(&message);
        assert!(payloads.len() > 1 && payloads.iter().all(|payload| payload.len() < 8000));
        let mut sealed = whole(&payloads).unwrap();
        assert_eq!(key.open(&sealed).unwrap().1, message);
        assert!(Key::new(b"another").open(&sealed).is_none());
        sealed[100] ^= 1;
        assert!(key.open(&sealed).is_none());
    }

    #[test]
    fn a_message_that_lacks_a_piece_is_dropped_and_spoils_no_other() {
        let key = Key::new(b"one");
        let mut payloads = key.seal(&[1; 20_000]);
        payloads.remove(1);
        payloads.extend(["".to_owned(), "9/x é".to_owned()]);
        assert_eq!(whole(&payloads), None);
        payloads.extend(key.seal(b"next"));
        assert_eq!(key.open(&whole(&payloads).unwrap()).unwrap().1, b"next");
    }

    #[test]
    fn a_message_counts_once_however_much_later_it_is_sent_again() {
        let mut seen = Seen::default();
        let at = |seconds| Time::default() + Span::from_secs(seconds);
        assert!(seen.is_news([1; 24], at(59), at(59)));
        assert!((59..300).all(|now| !seen.is_news([1; 24], at(59), at(now))));
        assert!(seen.is_news([2; 24], at(300), at(300)));
    }
}
