//! Unpacking a `.tar.gz`, which may be hostile.

use std::cell::Cell;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use sha2::{Digest, Sha256};
use tar::{Archive, Entry, EntryType};

use crate::model::Size;

/// Several times a large `node_modules`, and well below the inodes of a disk.
const MAX_ENTRIES: usize = 500_000;
/// The reader keeps an entry's long names and extensions in memory.
const MAX_HEADER_BYTES: u64 = 1024 * 1024;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads only as much as it has been allowed since the last entry.
struct Metered<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
    cancelled: &'a AtomicBool,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_wanted(self.cancelled)?;
        let count = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is far too long"))?);
        Ok(count)
    }
}

fn check_wanted(cancelled: &AtomicBool) -> io::Result<()> {
    if cancelled.load(Ordering::Relaxed) { Err(io::Error::other("it is no longer wanted")) } else { Ok(()) }
}

/// Leaves the file at its start.
pub fn sha256_of(file: &mut File, cancelled: &AtomicBool) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 * 1024];
    loop {
        check_wanted(cancelled)?;
        match file.read(&mut buffer)? {
            0 => return file.rewind().map(|()| hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// Makes the folder `tree`. Owners and set-id bits are dropped, and nobody else can write to what it makes.
pub fn unpack(file: impl Read, tree: &Path, max_size: Size, cancelled: &AtomicBool) -> Result<()> {
    let mut file = BufReader::new(file);
    ensure!(file.fill_buf()?.starts_with(&GZIP_MAGIC), "it is not a .tar.gz");
    fs::create_dir(tree)?;
    fs::set_permissions(tree, Permissions::from_mode(0o700))?;
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive =
        Archive::new(Metered { source: MultiGzDecoder::new(file), allowance: &allowance, cancelled });
    archive.set_mask(0o022);
    let mut bytes = 0u64;
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        bytes = bytes.saturating_add(entry.size());
        ensure!(index < MAX_ENTRIES, "it has over {MAX_ENTRIES} entries");
        ensure!(bytes <= max_size.0, "it unpacks to over {max_size} (--max-artifact-size)");
        allowance.set(entry.size());
        let path = entry.path()?.into_owned();
        unpack_entry(&mut entry, &path, tree)
            .with_context(|| format!("the entry {:.200}", format!("{path:?}")))?;
        allowance.set(MAX_HEADER_BYTES);
    }
    // The checksum comes after the archive's end. Some programs pad beyond it, which is no fault.
    match io::copy(&mut archive.into_inner(), &mut io::sink()) {
        Err(error) if error.to_string().contains("checksum") => Err(damaged(error)),
        Ok(_) | Err(_) => Ok(()),
    }
}

fn damaged(error: io::Error) -> anyhow::Error {
    anyhow!("it is damaged, or not a .tar.gz ({:.200})", error.to_string())
}

fn unpack_entry(entry: &mut Entry<impl Read>, path: &Path, tree: &Path) -> Result<()> {
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays_inside, "it would leave the folder");
    let kind = entry.header().entry_type();
    match kind {
        EntryType::XGlobalHeader => return Ok(()),
        EntryType::Char | EntryType::Block | EntryType::Fifo => bail!("it is a device or a pipe"),
        _ => {}
    }
    // The library refuses to write through a link that leads out of the folder.
    entry.unpack_in(tree).map_err(|error| explain_failed_entry(error, tree))?;
    // An agent that is not root could neither fill nor remove a read-only folder.
    let made = tree.join(path);
    if let Some(found) = made.symlink_metadata().ok().filter(|found| kind.is_dir() && found.is_dir()) {
        fs::set_permissions(made, Permissions::from_mode(found.permissions().mode() | 0o700))?;
    }
    Ok(())
}

/// The library's messages name the staging folder, which would change the pod's message at each try.
fn explain_failed_entry(error: io::Error, tree: &Path) -> anyhow::Error {
    let kind = error.kind();
    let error = anyhow::Error::new(error);
    if format!("{error:#}").contains("outside of destination") {
        return anyhow!("it would leave the folder through a link");
    }
    let cause = error.root_cause().to_string().replace(&*tree.to_string_lossy(), "");
    io::Error::new(kind, cause).into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    /// Each entry's type, path, mode, and its content or the target of its link.
    fn archive(entries: &[(EntryType, &str, u32, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for &(kind, path, mode, text) in entries {
            let (mut header, is_link) = (tar::Header::new_gnu(), kind.is_symlink() || kind.is_hard_link());
            let (link, content) = if is_link { (text, "") } else { ("", text) };
            // The builder's own setters refuse what is under test.
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content.as_bytes()).unwrap();
        }
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&builder.into_inner().unwrap()).unwrap();
        encoder.finish().unwrap()
    }

    fn unpack_beside(folder: &Path, bytes: &[u8]) -> Result<(), String> {
        fs::remove_dir_all(folder.join("tree")).ok();
        unpack(bytes, &folder.join("tree"), Size(1000), &AtomicBool::new(false))
            .map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn nothing_is_written_or_linked_outside_the_folder() {
        use EntryType::{Link, Regular, Symlink};
        let folder = tempfile::tempdir().unwrap();
        let (outside, victim) = (folder.path().to_str().unwrap(), folder.path().join("victim"));
        fs::write(&victim, "whole").unwrap();
        let victim_text = victim.to_str().unwrap();
        for entries in [
            &[(Regular, "../victim", 0o644, "x")][..],
            &[(Regular, victim_text, 0o644, "x")],
            &[(Symlink, "door", 0o777, outside), (Regular, "door/victim", 0o644, "x")],
            &[(Symlink, "door", 0o777, ".."), (Regular, "door/new/file", 0o644, "x")],
            &[(Link, "twin", 0o644, "../victim")],
            &[(Link, "twin", 0o644, victim_text)],
        ] {
            let said = unpack_beside(folder.path(), &archive(entries)).unwrap_err();
            assert!(said.contains("it would leave the folder"), "{entries:?}: {said}");
        }
        let over_a_link = archive(&[(Symlink, "file", 0o777, victim_text), (Regular, "file", 0o644, "x")]);
        unpack_beside(folder.path(), &over_a_link).unwrap();
        assert_eq!(fs::read_to_string(victim).unwrap(), "whole");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }

    #[test]
    fn set_id_bits_are_dropped_and_a_read_only_folder_is_still_filled() {
        let folder = tempfile::tempdir().unwrap();
        let entries =
            [(EntryType::Directory, "./bin/", 0o555, ""), (EntryType::Regular, "./bin/launch", 0o6777, "x")];
        let padded = [archive(&entries), vec![0; 512]].concat();
        unpack_beside(folder.path(), &padded).unwrap();
        let mode = |path| folder.path().join(path).metadata().unwrap().permissions().mode() & 0o7777;
        assert_eq!((mode("tree/bin"), mode("tree/bin/launch")), (0o755, 0o755));
    }

    #[test]
    fn what_is_too_large_damaged_or_no_archive_is_refused_with_the_cause() {
        let (folder, long) = (tempfile::tempdir().unwrap(), "x".repeat(2 << 20));
        let whole = archive(&[(EntryType::Regular, "a", 0o644, "some text")]);
        let mut bad_checksum = whole.clone();
        bad_checksum[whole.len() - 8] ^= 1;
        for (bytes, cause) in [
            (archive(&[(EntryType::Regular, "a", 0o644, &long[..600]); 2]), "unpacks to over 1000"),
            (archive(&[(EntryType::GNULongName, "a", 0o644, &long)]), "far too long"),
            (archive(&[(EntryType::Fifo, "a", 0o644, "")]), "a device or a pipe"),
            (whole[..whole.len() / 3].to_vec(), "damaged"),
            (bad_checksum, "damaged"),
            (b"<html>Please log in</html>".to_vec(), "it is not a .tar.gz"),
        ] {
            let said = unpack_beside(folder.path(), &bytes).unwrap_err();
            assert!(said.contains(cause), "{cause}: {said}");
        }
    }
}
