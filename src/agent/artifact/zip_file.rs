//! Unpacking a `.zip`.
//!
//! Its list of entries is read one at a time, so a list of any length takes no memory.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::FileType;
use zip::read::{ArchiveOffset, Config, ZipFileEntry};
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, System, ZipReadOptions};

use super::cancel::Cancelled;
use super::executable;
use super::tree::{DEVICE_OR_PIPE, Tree, about, make_folder, make_way, permissions};

/// Longer than any target of a link that Linux takes.
const START_BYTES: u64 = 4096;

pub fn unpack(file: &File, tree: &mut Tree, cancelled: &Cancelled) -> Result<()> {
    // If the library searched for the start, it could take an archive inside a truncated one for the whole.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut archive = ZipIterable::try_new(file, config).map_err(damaged)?;
    for entry in archive.files().map_err(damaged)? {
        cancelled.check()?;
        let entry = entry.map_err(damaged)?;
        tree.count_entry()?;
        tree.count_bytes(entry.size())?;
        let name = name_of(&entry)?;
        unpack_entry(entry, &name, file, tree, cancelled).with_context(|| about(&name))?;
    }
    Ok(())
}

fn damaged(error: impl Display) -> anyhow::Error {
    anyhow!("it is damaged ({:.200})", error.to_string())
}

/// Programs on Windows may write names in an old code page, and with backslashes.
fn name_of(entry: &ZipFileEntry) -> Result<PathBuf> {
    if entry.system() == System::Unix {
        return Ok(OsStr::from_bytes(entry.name_raw()).into());
    }
    Ok(entry.name().map_err(damaged)?.replace('\\', "/").into())
}

fn unpack_entry(
    entry: ZipFileEntry,
    name: &Path,
    mut archive: &File,
    tree: &mut Tree,
    cancelled: &Cancelled,
) -> Result<()> {
    ensure!(!entry.encrypted(), "it is encrypted");
    ensure!(
        [CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&entry.compression()),
        "it is compressed with another method than deflate"
    );
    // The library makes up a mode for an entry from Windows.
    let mode = entry.unix_mode().filter(|mode| *mode != 0 && entry.system() != System::Dos);
    let kind = FileType::from_raw_mode(mode.unwrap_or_default());
    let place = tree.place_of(name)?;
    if place == tree.root() {
        return Ok(());
    }
    if kind == FileType::Directory || name.as_os_str().as_bytes().ends_with(b"/") {
        return make_folder(&place, mode.unwrap_or(0o755));
    }

    let size = entry.size();
    let content = entry.with_reader(&mut archive, ZipReadOptions::new()).map_err(damaged)?;
    // The stated size has been counted, and may be a lie. One more byte shows that, or else reaches the checksum.
    let mut content = cancelled.guard(content).take(size.saturating_add(1));
    let mut start = Vec::new();
    content.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(damaged)?;
    let mode = match kind {
        FileType::Symlink => {
            make_way(&place)?;
            return Ok(std::os::unix::fs::symlink(OsStr::from_bytes(&start), place)?);
        }
        // Its maker knew no Unix modes, so whatever looks like a program may run.
        FileType::Unknown if executable::has_magic(&start) => 0o755,
        FileType::Unknown | FileType::RegularFile => mode.unwrap_or(0o644),
        _ => bail!(DEVICE_OR_PIPE),
    };
    make_way(&place)?;
    let mut file = File::create_new(place)?;
    file.write_all(&start)?;
    io::copy(&mut content, &mut file).map_err(|error| match error.raw_os_error() {
        Some(_) => error.into(),
        None => damaged(error),
    })?;
    ensure!(content.limit() == 1, damaged("its size is not the one that is stated"));
    Ok(file.set_permissions(permissions(mode))?)
}
