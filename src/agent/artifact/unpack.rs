//! Unpacking an artifact, which may be hostile. Its format is told by its first bytes, since a URL often
//! has no extension.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};

use super::cancel::Cancelled;
use super::tree::Tree;
use super::{executable, tarball, zip_file};
use crate::model::{Location, Size};

pub fn sha256_of(mut file: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// Makes the folder `tree`. Owners and set-id bits are dropped, and nobody else can write to what it makes.
pub fn unpack(
    mut file: File,
    from: &Location,
    tree: &Path,
    max_size: Size,
    cancelled: &Cancelled,
) -> Result<()> {
    let mut start = Vec::new();
    file.rewind()?;
    (&file).take(tarball::BLOCK_BYTES as u64).read_to_end(&mut start)?;
    file.rewind()?;
    let tree = &mut Tree::create(tree, max_size)?;
    let buffered = BufReader::new(&file);
    match start[..] {
        // This comes first, since a tar archive begins with a name, which may look like any magic number.
        _ if tarball::starts_with_a_header(&start) => tarball::unpack_plain(buffered, tree, cancelled),
        [0x1f, 0x8b, ..] => tarball::unpack_gzip(buffered, tree, cancelled),
        // The second is a frame to be skipped, which `pzstd` begins with.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            tarball::unpack_zstd(buffered, tree, cancelled)
        }
        [b'P', b'K', 3, 4, ..] => zip_file::unpack(&file, tree, cancelled),
        _ if executable::has_magic(&start) => {
            executable::place(cancelled.guard(buffered), &start, file.metadata()?.len(), from, tree)
        }
        _ => {
            bail!("it is not a .tar.gz, .tar.zst, .tar or .zip, nor an executable (ELF, or a script with #!)")
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::{Cursor, Write};
    use std::os::unix::fs::PermissionsExt;

    use flate2::write::GzEncoder;
    use tar::EntryType;
    use zip::write::SimpleFileOptions;

    use super::*;

    /// Each entry's type, path, mode, and its content or the target of its link.
    fn plain_tar(entries: &[(EntryType, &str, u32, &str)]) -> Vec<u8> {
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
        builder.into_inner().unwrap()
    }

    fn archive(entries: &[(EntryType, &str, u32, &str)]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&plain_tar(entries)).unwrap();
        encoder.finish().unwrap()
    }

    fn zstd_of(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.include_checksum(true).unwrap();
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// Of files and symbolic links.
    fn zip_of(entries: &[(EntryType, &str, u32, &str)]) -> Vec<u8> {
        let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for &(kind, path, mode, text) in entries {
            let options = SimpleFileOptions::default().unix_permissions(mode);
            if kind.is_symlink() {
                writer.add_symlink(path, text, options).unwrap();
            } else {
                writer.start_file(path, options).unwrap();
                writer.write_all(text.as_bytes()).unwrap();
            }
        }
        writer.finish().unwrap().into_inner()
    }

    /// With other bytes at an offset in its first entry's record in the list.
    fn altered(mut zip: Vec<u8>, offset: usize, bytes: &[u8]) -> Vec<u8> {
        let record = zip.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
        zip[record + offset..][..bytes.len()].copy_from_slice(bytes);
        zip
    }

    fn unpack_beside(folder: &Path, bytes: &[u8]) -> Result<(), String> {
        unpack_from("https://example.com/v1/my%20tool?key=a/b", folder, bytes)
    }

    fn unpack_from(location: &str, folder: &Path, bytes: &[u8]) -> Result<(), String> {
        fs::remove_dir_all(folder.join("tree")).ok();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        unpack(file, &location.parse().unwrap(), &folder.join("tree"), Size(1000), &Cancelled::default())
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
            let zip = entries.iter().all(|(kind, ..)| *kind != Link).then(|| zip_of(entries));
            for bytes in
                [archive(entries), plain_tar(entries), zstd_of(&plain_tar(entries))].into_iter().chain(zip)
            {
                let said = unpack_beside(folder.path(), &bytes).unwrap_err();
                assert!(said.contains("it would leave the folder"), "{entries:?}: {said}");
            }
        }
        let over_a_link = archive(&[(Symlink, "file", 0o777, victim_text), (Regular, "file", 0o644, "x")]);
        unpack_beside(folder.path(), &over_a_link).unwrap();
        let over_a_link = zip_of(&[(Symlink, "file", 0o777, victim_text), (Regular, "./file", 0o644, "x")]);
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

    #[test]
    fn the_other_formats_are_refused_for_the_same_causes() {
        let folder = tempfile::tempdir().unwrap();
        let long = "x".repeat(600);
        let two = [(EntryType::Regular, "a", 0o644, long.as_str()), (EntryType::Regular, "b", 0o644, &long)];
        let (tar, zip) = (plain_tar(&two[..1]), zip_of(&two[..1]));
        let zstd = zstd_of(&tar);
        let (mut bad_checksum, mut wide_window) = (zstd.clone(), zstd.clone());
        bad_checksum[zstd.len() - 1] ^= 1;
        // A window of 2 GiB.
        wide_window[5] = 21 << 3;
        let deep = "d/".repeat(129) + "file";
        for (bytes, cause) in [
            (plain_tar(&two), "unpacks to over 1000"),
            (tar[..1536].to_vec(), "its end is missing"),
            (tar[..700].to_vec(), "the entry \"a\""),
            (zstd_of(&plain_tar(&two)), "unpacks to over 1000"),
            (zstd[..zstd.len() - 2].to_vec(), "incomplete frame"),
            (bad_checksum, "checksum"),
            (wide_window, "it needs over 128 MiB of memory"),
            (zstd_of(long.as_bytes()), "not a tar archive"),
            (zip_of(&two), "unpacks to over 1000"),
            (zip_of(&[(EntryType::Regular, &deep, 0o644, "")]), "over 128 folders deep"),
            (zip[..zip.len() - 30].to_vec(), "damaged"),
            (altered(zip.clone(), 8, &[1]), "it is encrypted"),
            (altered(zip.clone(), 10, &[12]), "another method than deflate"),
            (altered(zip.clone(), 16, b"sum!"), "damaged"),
            (altered(zip.clone(), 24, &[10, 0]), "damaged"),
            (altered(zip.clone(), 40, &0o010_644_u16.to_le_bytes()), "a device or a pipe"),
            (format!("#!{long}{long}").into_bytes(), "unpacks to over 1000"),
            (fs::read("/bin/sh").unwrap()[..900].to_vec(), "its end is missing"),
            (Vec::new(), "it is not a .tar.gz"),
        ] {
            let said = unpack_beside(folder.path(), &bytes).expect_err(cause);
            assert!(said.contains(cause), "{cause}: {said}");
        }
    }

    #[test]
    fn one_executable_is_named_after_its_location_and_stays_inside() {
        let folder = tempfile::tempdir().unwrap();
        for (location, name) in [
            ("https://example.com/v1/my%20tool?key=a/b", "my tool"),
            ("https://example.com/..%2F..%2Ftool", "tool"),
            ("/srv/tool-1.2", "tool-1.2"),
        ] {
            unpack_from(location, folder.path(), b"#!/bin/sh").unwrap();
            let placed = folder.path().join("tree").join(name);
            assert_eq!(placed.metadata().unwrap().permissions().mode() & 0o7777, 0o755);
            assert_eq!(fs::read(placed).unwrap(), b"#!/bin/sh");
        }
        let said = unpack_from("https://example.com/latest/", folder.path(), b"#!/bin/sh").unwrap_err();
        assert!(said.contains("must end in a name"), "{said}");
    }
}
