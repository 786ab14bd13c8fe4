//! How far a reader has got in each of a pod's logs.
//!
//! A place is an inode and an offset, so it holds when files are rotated. It also has a checksum of the bytes
//! before it, which tells if the file has been truncated, or if its inode has passed to a new one.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use super::stream::{Lines, Part, Stream};

/// The longest that a server accepts, less room for the time.
const MOST_BYTES_OF_PLACES: usize = 4096 - 16;
const CHECKED_BYTES: u64 = 64;
const CHECKSUM_MASK: u64 = 0xff_ffff;

pub struct Cursor {
    /// In nanoseconds. Where no place is known, the files that were last written before this have been read.
    time: u64,
    /// Offsets and checksums by inode. The cursors of 0.1.0 have no checksums.
    places: HashMap<u64, (u64, Option<u64>)>,
}

/// Where reading ended in one log.
pub struct Place {
    text: String,
    /// When its file was last written.
    time: u64,
    has_more: bool,
}

impl Cursor {
    pub fn parse(text: &str) -> Self {
        let number = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let mut fields = text.split('.');
        let time = fields.next().and_then(number).unwrap_or(0);
        let places = fields.filter_map(|place| {
            let mut numbers = place.split('-').map_while(number);
            Some((numbers.next()?, (numbers.next()?, numbers.next())))
        });
        Self { time, places: places.collect() }
    }

    /// If there are too many places, those of the logs that have been quiet longest are left out. Should
    /// one of those grow, its present file is read from the start.
    pub fn text_of(mut places: Vec<Place>) -> String {
        places.sort_by_key(|place| Reverse((place.has_more, place.time)));
        let behind = places.iter().filter(|place| place.has_more).map(|place| place.time).min();
        let mut time = behind.or(places.first().map(|place| place.time)).unwrap_or(0);
        let mut text = String::new();
        for place in &places {
            if text.len() + place.text.len() <= MOST_BYTES_OF_PLACES {
                text += &place.text;
            } else if behind.is_none() {
                time = time.max(place.time.saturating_add(1));
            }
        }
        format!("{time:x}{text}")
    }

    /// The position of the first byte that has not been read.
    pub fn position_in(&self, stream: &Stream) -> u64 {
        let known = |part: &Part| {
            let (offset, checksum) = *self.places.get(&part.metadata.ino())?;
            let position = part.start.checked_add(offset).filter(|position| *position <= part.end)?;
            checksum.is_none_or(|sum| sum == checksum_before(position, part, stream)).then_some(position)
        };
        // A file that is known and does not match has been written anew.
        let rewritten = || stream.0.iter().find(|part| self.places.contains_key(&part.metadata.ino()));
        let written_since = || stream.0.iter().find(|part| time_of(&part.metadata) >= self.time);
        let start_of_unread = || rewritten().or_else(written_since).map_or(stream.len(), |part| part.start);
        stream.0.iter().find_map(known).unwrap_or_else(start_of_unread)
    }
}

impl Place {
    /// `None` if the log has no file.
    pub fn after(lines: &Lines, stream: &Stream) -> Option<Self> {
        let part = stream.0.iter().rfind(|part| part.start <= lines.reached)?;
        let (inode, offset) = (part.metadata.ino(), lines.reached - part.start);
        let text = format!(".{inode:x}-{offset:x}-{:x}", checksum_before(lines.reached, part, stream));
        Some(Self { text, time: time_of(&part.metadata), has_more: lines.has_more })
    }
}

fn checksum_before(position: u64, part: &Part, stream: &Stream) -> u64 {
    let bytes = stream.bytes(position.saturating_sub(CHECKED_BYTES).max(part.start), position);
    let mut hasher = DefaultHasher::new();
    (bytes, part.metadata.created().ok()).hash(&mut hasher);
    hasher.finish() & CHECKSUM_MASK
}

fn time_of(file: &Metadata) -> u64 {
    let age = file.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    age.unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX)
}
