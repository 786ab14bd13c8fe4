//! Unpacking a `.tar.gz`, which may be hostile.

use std::cell::Cell;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use sha2::{Digest, Sha256};
use tar::{Archive, Entry, EntryType};

use super::sparse::SparseFile;
use super::tree::{MAX_ENTRIES, Tree, make_way};
use crate::model::Size;

/// The reader keeps an entry's long names and extensions in memory.
const MAX_HEADER_BYTES: u64 = 1024 * 1024;
/// For all headers together, which count towards no file's size. Each of an ordinary archive takes under 2 KiB.
const MAX_ALL_HEADERS_BYTES: u64 = MAX_ENTRIES as u64 * 4096;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Only the owner may write.
const UMASK: u32 = 0o022;

/// GNU tar's own types of entry.
const LISTED_FOLDER: u8 = b'D';
const CONTINUED_FILE: u8 = b'M';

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
    let mut tree = Tree::create(tree)?;
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive =
        Archive::new(Metered { source: MultiGzDecoder::new(file), allowance: &allowance, cancelled });
    archive.set_mask(UMASK);
    let (mut bytes, mut header_bytes) = (0u64, 0);
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|error| match header_bytes {
            0 => anyhow!("{}; or it begins with a volume label, from tar -V", damaged(error)),
            _ => damaged(error),
        })?;
        tree.count_entry()?;
        header_bytes += MAX_HEADER_BYTES - allowance.get();
        ensure!(header_bytes <= MAX_ALL_HEADERS_BYTES, "its entries' headers are far too long");
        if entry.header().entry_type() != EntryType::XGlobalHeader {
            let stored_name = entry.path()?.into_owned();
            let sparse = SparseFile::of(&mut entry).with_context(|| about(&stored_name))?;
            bytes = bytes.saturating_add(entry.size().max(sparse.as_ref().map_or(0, |sparse| sparse.size)));
            ensure!(bytes <= max_size.0, "it unpacks to over {max_size} (--max-artifact-size)");
            allowance.set(entry.size());
            let name = sparse.as_ref().map_or(&stored_name, |sparse| &sparse.name);
            unpack_entry(&mut entry, name, sparse.as_ref(), &mut tree).with_context(|| about(name))?;
            // A folder of an incremental archive lists its files, which must not count as the next header.
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        }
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

fn about(name: &Path) -> String {
    format!("the entry {:.200}", format!("{name:?}"))
}

fn unpack_entry(
    entry: &mut Entry<impl Read>,
    name: &Path,
    sparse: Option<&SparseFile>,
    tree: &mut Tree,
) -> Result<()> {
    let kind = entry.header().entry_type();
    match kind {
        EntryType::Char | EntryType::Block | EntryType::Fifo => bail!("it is a device or a pipe"),
        _ if kind.as_byte() == CONTINUED_FILE => bail!("it continues a file of another volume"),
        _ => ensure!(!has_lost_its_name(entry), "its name has a line end in it: rename the file"),
    }
    let place = tree.place_of(name)?;
    if place == tree.root() {
        return Ok(());
    }
    let mode = entry.header().mode().unwrap_or(0o644) & 0o777 & !UMASK;
    // The oldest format marks a folder by its name alone.
    let is_named_as_folder = kind.is_file() && entry.path_bytes().ends_with(b"/");
    if kind.is_dir() || kind.as_byte() == LISTED_FOLDER || is_named_as_folder {
        if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            make_way(&place)?;
            fs::create_dir(&place)?;
        }
        // An agent that is not root could neither fill nor remove a read-only folder.
        return Ok(fs::set_permissions(&place, Permissions::from_mode(mode | 0o700))?);
    }
    if kind.is_hard_link() {
        let original = tree.place_of(&entry.link_name()?.unwrap_or_default())?;
        ensure!(
            original.symlink_metadata().is_ok(),
            "it is a hard link to a file that did not come before it"
        );
        // A file that tar is given twice, as by `find . | tar -T -`, is stored again as a link to itself.
        if original != place {
            make_way(&place)?;
            fs::hard_link(original, place)?;
        }
        return Ok(());
    }
    make_way(&place)?;
    let Some(sparse) = sparse else {
        return entry.unpack(place).map(drop).map_err(|error| explain_failed_entry(error, tree.root()));
    };
    let mut file = File::create_new(place)?;
    sparse.write(&mut *entry, &mut file)?;
    let age = Duration::from_secs(entry.header().mtime().unwrap_or_default());
    file.set_modified(SystemTime::UNIX_EPOCH.checked_add(age).unwrap_or(SystemTime::UNIX_EPOCH))?;
    Ok(file.set_permissions(Permissions::from_mode(mode))?)
}

/// The library cannot read a pax record with a line end in it, and falls back on the header's name, which
/// may be cut short. A name's record comes first, and those of attributes do not matter.
fn has_lost_its_name(entry: &mut Entry<impl Read>) -> bool {
    const LONGEST_UNCUT_NAME: usize = 98;
    let may_be_cut = entry.header().path_bytes().len() > LONGEST_UNCUT_NAME;
    let first_record = entry.pax_extensions().ok().flatten().and_then(|mut records| records.next());
    may_be_cut && first_record.is_some_and(|record| record.is_err())
}

/// The library's messages name the staging folder, which would change the pod's message at each try.
fn explain_failed_entry(error: io::Error, tree: &Path) -> anyhow::Error {
    let kind = error.kind();
    let cause = anyhow::Error::new(error).root_cause().to_string().replace(&*tree.to_string_lossy(), "");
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
            &[(Symlink, "door", 0o777, outside), (Link, "twin", 0o644, "door/victim")],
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
    fn folders_that_lie_too_deep_are_refused_also_behind_links() {
        let folder = tempfile::tempdir().unwrap();
        // Each link leads 40 folders further down than the one before it.
        let down = "d/".repeat(40);
        let steps: Vec<_> = (0..4)
            .map(|n| (format!("{n}/{down}file"), format!("{}", n + 1), format!("{n}/{down}")))
            .collect();
        let entries = steps.iter().flat_map(|(file, link, target)| {
            [(EntryType::Regular, file.as_str(), 0o644, ""), (EntryType::Symlink, link, 0o777, target)]
        });
        let said = unpack_beside(folder.path(), &archive(&entries.collect::<Vec<_>>())).unwrap_err();
        assert!(said.starts_with("the entry \"3/d/") && said.ends_with("over 128 folders deep"), "{said}");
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
            (archive(&[(EntryType::Link, "a", 0o644, "b")]), "a file that did not come before it"),
            (whole[..whole.len() / 3].to_vec(), "damaged"),
            (bad_checksum, "damaged"),
            (b"<html>Please log in</html>".to_vec(), "it is not a .tar.gz"),
        ] {
            let said = unpack_beside(folder.path(), &bytes).unwrap_err();
            assert!(said.contains(cause), "{cause}: {said}");
        }
    }
}
