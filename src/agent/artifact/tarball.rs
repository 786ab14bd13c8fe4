//! Unpacking a tar archive, compressed or not.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use tar::{Archive, Entry, EntryType, Header};

use super::cancel::Cancelled;
use super::sparse::SparseFile;
use super::tree::{DEVICE_OR_PIPE, MAX_ENTRIES, Tree, UMASK, about, make_folder, make_way, permissions};

/// The reader keeps an entry's long names and extensions in memory.
const MAX_HEADER_BYTES: u64 = 1024 * 1024;
/// For all headers together, which count towards no file's size. Each of an ordinary archive takes under 2 KiB.
const MAX_ALL_HEADERS_BYTES: u64 = MAX_ENTRIES as u64 * 4096;
/// A zstd stream says how much memory it needs. 128 MiB is enough for `--ultra -22` and for `--long`.
const MAX_WINDOW_LOG: u32 = 27;
pub const BLOCK_BYTES: usize = 512;

/// GNU tar's own types of entry.
const LISTED_FOLDER: u8 = b'D';
const CONTINUED_FILE: u8 = b'M';

/// Reads only as much as it has been allowed since the last entry.
struct Metered<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is far too long"))?);
        Ok(count)
    }
}

/// The oldest format has no magic number, but every header has a checksum.
pub fn starts_with_a_header(start: &[u8]) -> bool {
    let Some(header) = start.get(..BLOCK_BYTES).map(Header::from_byte_slice) else { return false };
    let mut summed = header.clone();
    summed.set_cksum();
    header.cksum().ok() == summed.cksum().ok()
}

pub fn unpack_plain(file: impl Read, tree: &mut Tree, cancelled: &Cancelled) -> Result<()> {
    let mut rest = unpack_entries(cancelled.guard(file), tree)?;
    // An archive ends in two empty blocks, of which one has been read. Nothing else shows a cut between entries.
    rest.read_exact(&mut [0; BLOCK_BYTES]).map_err(|_| damaged(io::Error::other("its end is missing")))
}

pub fn unpack_gzip(file: impl BufRead, tree: &mut Tree, cancelled: &Cancelled) -> Result<()> {
    check_trailer(unpack_entries(cancelled.guard(MultiGzDecoder::new(file)), tree)?)
}

pub fn unpack_zstd(file: impl BufRead, tree: &mut Tree, cancelled: &Cancelled) -> Result<()> {
    let mut decoder = zstd::Decoder::with_buffer(file)?;
    decoder.window_log_max(MAX_WINDOW_LOG)?;
    check_trailer(unpack_entries(cancelled.guard(decoder), tree)?)
}

/// The checksum comes after the archive's end. Some programs pad beyond it, which is no fault.
fn check_trailer(rest: impl Read) -> Result<()> {
    let is_fault = |said: String| said.contains("checksum") || said.contains("incomplete frame");
    match io::copy(&mut rest.take(MAX_HEADER_BYTES), &mut io::sink()) {
        Err(error) if is_fault(error.to_string()) => Err(damaged(error)),
        Ok(_) | Err(_) => Ok(()),
    }
}

/// Returns what follows the last entry.
fn unpack_entries<R: Read>(source: R, tree: &mut Tree) -> Result<R> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Metered { source, allowance: &allowance });
    archive.set_mask(UMASK);
    let mut header_bytes = 0;
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|error| match header_bytes {
            0 => unreadable_start(error),
            _ => damaged(error),
        })?;
        tree.count_entry()?;
        header_bytes += MAX_HEADER_BYTES - allowance.get();
        ensure!(header_bytes <= MAX_ALL_HEADERS_BYTES, "its entries' headers are far too long");
        if entry.header().entry_type() != EntryType::XGlobalHeader {
            let stored_name = entry.path()?.into_owned();
            let sparse = SparseFile::of(&mut entry).with_context(|| about(&stored_name))?;
            tree.count_bytes(entry.size().max(sparse.as_ref().map_or(0, |sparse| sparse.size)))?;
            allowance.set(entry.size());
            let name = sparse.as_ref().map_or(&stored_name, |sparse| &sparse.name);
            unpack_entry(&mut entry, name, sparse.as_ref(), tree).with_context(|| about(name))?;
            // A folder of an incremental archive lists its files, which must not count as the next header.
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(archive.into_inner().source)
}

fn damaged(error: io::Error) -> anyhow::Error {
    anyhow!("it is damaged, or not a tar archive ({:.200})", error.to_string())
}

fn unreadable_start(error: io::Error) -> anyhow::Error {
    if error.to_string().contains("too much memory") {
        return anyhow!("it needs over 128 MiB of memory: pack it with at most --long={MAX_WINDOW_LOG}");
    }
    anyhow!("{}; or it is one compressed file, or begins with a volume label from tar -V", damaged(error))
}

fn unpack_entry(
    entry: &mut Entry<impl Read>,
    name: &Path,
    sparse: Option<&SparseFile>,
    tree: &mut Tree,
) -> Result<()> {
    let kind = entry.header().entry_type();
    match kind {
        EntryType::Char | EntryType::Block | EntryType::Fifo => bail!(DEVICE_OR_PIPE),
        _ if kind.as_byte() == CONTINUED_FILE => bail!("it continues a file of another volume"),
        _ => ensure!(!has_lost_its_name(entry), "its name has a line end in it: rename the file"),
    }
    let place = tree.place_of(name)?;
    if place == tree.root() {
        return Ok(());
    }
    let mode = entry.header().mode().unwrap_or(0o644);
    // The oldest format marks a folder by its name alone.
    let is_named_as_folder = kind.is_file() && entry.path_bytes().ends_with(b"/");
    if kind.is_dir() || kind.as_byte() == LISTED_FOLDER || is_named_as_folder {
        return make_folder(&place, mode);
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
    Ok(file.set_permissions(permissions(mode))?)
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
    // These are the library's words for an archive that ends within an entry.
    if cause == "failed to write entire file" {
        return anyhow!("the archive is damaged (its end is missing)");
    }
    io::Error::new(kind, cause).into()
}
