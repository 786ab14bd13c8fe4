//! An artifact that is one executable, and no archive.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;

use super::tree::{Tree, permissions};
use crate::model::Location;

/// A file's own name often has its version in it. This one stays the same, and is where `hoist` looks.
const LASTING_NAME: &str = "bin/launch";

/// Whether a file that begins so is a binary or a script.
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF") || start.starts_with(b"#!")
}

/// `start` is the first bytes of `content`, and `length` counts all of it.
pub fn place(content: impl Read, start: &[u8], length: u64, from: &Location, tree: &mut Tree) -> Result<()> {
    let name = file_name(from).context("it is one executable, so its location must end in a name for it")?;
    ensure!(least_length(start).unwrap_or(0) <= length, "it is damaged (its end is missing)");
    tree.count_bytes(length)?;
    let mut file = File::create_new(tree.place_of(&name)?)?;
    io::copy(&mut content.take(length), &mut file)?;
    file.set_permissions(permissions(0o755))?;
    if name != Path::new("bin") {
        symlink(Path::new("..").join(name), tree.place_of(Path::new(LASTING_NAME))?)?;
    }
    Ok(())
}

fn file_name(location: &Location) -> Option<PathBuf> {
    let name = location.file_name()?;
    let name = match location {
        Location::Http(_) => percent_decode_str(name).decode_utf8_lossy(),
        Location::File(_) => name.into(),
    };
    // An encoded slash must not make it a path.
    Path::new(&*name).file_name().map(PathBuf::from)
}

/// Where the table of sections ends in a 64-bit, little-endian ELF file. Linkers put that table last.
fn least_length(start: &[u8]) -> Option<u64> {
    let header = start.get(..64).filter(|header| header.starts_with(b"\x7fELF\x02\x01"))?;
    let number = |at: usize, bytes: usize| {
        header[at..at + bytes].iter().rev().fold(0, |high, low| high << 8 | u64::from(*low))
    };
    let (table_start, entry_bytes, entries) = (number(40, 8), number(58, 2), number(60, 2));
    Some(table_start.saturating_add(entry_bytes * entries))
}
