//! Files with holes in a pax archive, as bsdtar writes them unasked.
//!
//! The tar library knows only GNU's older form. It would unpack one of these under a made-up name, and
//! with its map of holes as a part of its content.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tar::Entry;

/// The map is kept in memory, at 16 bytes for each.
const MAX_PIECES: u64 = 1_000_000;
const BLOCK_BYTES: u64 = 512;
/// The largest 64-bit number and its line end.
const MAX_LINE_BYTES: u64 = 21;
const DAMAGED: &str = "its map of holes is damaged";

pub struct SparseFile {
    pub name: PathBuf,
    /// With its holes.
    pub size: u64,
}

impl SparseFile {
    /// `None` for any other entry.
    pub fn of(entry: &mut Entry<impl Read>) -> Result<Option<Self>> {
        let (mut is_sparse, mut format, mut name, mut size) = (false, None, None, None);
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            let number = || record.value().ok()?.parse::<u64>().ok();
            is_sparse = true;
            match key {
                b"major" => format = number(),
                b"realsize" => size = number(),
                b"name" => name = Some(OsStr::from_bytes(record.value_bytes()).into()),
                _ => {}
            }
        }
        match (format, name, size) {
            _ if !is_sparse => Ok(None),
            (Some(1), Some(name), Some(size)) => Ok(Some(Self { name, size })),
            _ => bail!("it is a sparse file in an old format: pack it without --sparse-version"),
        }
    }

    /// The content starts with a count, and an offset and a length for each piece: one number a line, padded
    /// to a whole block. The pieces follow.
    pub fn write(&self, content: impl Read, file: &mut File) -> Result<()> {
        let mut content = BufReader::new(content);
        let mut map_bytes = 0;
        let mut next_number = || -> Result<u64> {
            let mut line = String::new();
            map_bytes += (&mut content).take(MAX_LINE_BYTES).read_line(&mut line)? as u64;
            line.strip_suffix('\n').and_then(|digits| digits.parse().ok()).context(DAMAGED)
        };
        let count = next_number()?;
        ensure!(count <= MAX_PIECES, "it has over {MAX_PIECES} holes: pack it as a plain file");
        let pieces: Vec<(u64, u64)> =
            (0..count).map(|_| Ok((next_number()?, next_number()?))).collect::<Result<_>>()?;
        let padding = map_bytes.next_multiple_of(BLOCK_BYTES) - map_bytes;
        io::copy(&mut (&mut content).take(padding), &mut io::sink())?;

        for (offset, length) in pieces {
            ensure!(offset.checked_add(length).is_some_and(|end| end <= self.size), DAMAGED);
            file.seek(SeekFrom::Start(offset))?;
            ensure!(io::copy(&mut (&mut content).take(length), file)? == length, DAMAGED);
        }
        Ok(file.set_len(self.size)?)
    }
}
