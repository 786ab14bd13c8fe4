//! What GNU tar, bsdtar, zstd, zip and Python write unpacks to the files that they were given.

use super::{failure_of, one_node};
use crate::support::*;

/// Links of both kinds, long and foreign names, a read-only folder, and a file with holes.
const MAKE_TREE: &str = r#"
mkdir tree && cd tree && mkdir bin empty locked
long=$(printf 'n%.0s' $(seq 120))
mkdir -p "$long/$long" && echo deep > "$long/$long/$long"
echo one > file && ln file twin && ln "$long/$long/$long" deep-twin
ln -s file link && ln -s "$long/$long/$long" long-link && ln -s nowhere dangling && ln -s bin folder-link
echo two > 'é ✖' && echo three > "$(printf 'latin\351')" && : > nothing
printf '#!/bin/sh\n' > bin/tool && chmod 755 bin/tool
echo four > locked/file && chmod 444 locked/file
echo start > holes && truncate -s 1M holes && echo middle >> holes && truncate -s 2M holes
"#;

/// Each entry's name, type, mode and target, and each file's checksum.
const DESCRIBE: &str = r#"
(find . -mindepth 1 -type d -printf '%p/\n' -o -printf '%p %y %m %l\n'; find . -type f -exec cksum {} +) | LC_ALL=C sort
"#;

/// The same entry again and again, which costs no inodes.
const MANY_ENTRIES: &str = r#"python3 -W ignore -c "
import sys, zipfile
with zipfile.ZipFile('../many.zip', 'w') as packed:
    packed.writestr('./', '')
    packed.filelist *= 500001
" && cat ../many.zip"#;

/// `system` 0 is Windows. Python itself gives an entry the mode 0600, with no type.
const WITHOUT_MODES: &str = r#"python3 -c "
import sys, zipfile
with zipfile.ZipFile(sys.stdout.buffer, 'w') as packed:
    for name, text in [('bin/launch', '#!/bin/sh\ncat é/data > \$POD_HOME/\$LAUNCHABLE_ID; exec sleep 600'), ('é/data', 'read\n')]:
        entry = zipfile.ZipInfo(name.replace('/', sys.argv[2]))
        entry.create_system = int(sys.argv[1])
        packed.writestr(entry, text, zipfile.ZIP_DEFLATED)
""#;

fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut command = sandbox.command("sh");
    let output =
        command.env("LANG", "C.UTF-8").args(["-ec", &format!("umask 022\n{script}")]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout.escape_ascii().to_string()
}

fn packed(sandbox: &Sandbox, name: &str, pack: &str) -> Value {
    let location = sandbox.join(&format!("{name}.packed"));
    shell(sandbox, &format!("cd tree; ({pack}) > {location}"));
    script("exec sleep 600").with(json!({"location": location}))
}

#[tokio::test]
async fn every_way_of_packing_a_folder_unpacks_to_the_same_files() {
    let (server, agent) = one_node().await;
    let sandbox = &agent.sandbox;
    shell(sandbox, MAKE_TREE);
    let ways = [
        "tar cz .",
        "tar cz *",
        "find . | tar cz -T -",
        "find . -depth | tar cz --no-recursion -T -",
        "tar cz --format=posix --xattrs .",
        "tar cz --sparse .",
        "tar cz --sparse --format=posix .",
        "tar cz --format=posix --label=release .",
        "tar cz --listed-incremental=../snapshot .",
        "tar cf ../both.tar . && tar rf ../both.tar . && gzip < ../both.tar",
        "bsdtar czf - .",
        "find . | bsdtar czf - -T -",
        "bsdtar czf - --format=pax .",
        "bsdtar czf - --format=gnutar .",
        "tar c .",
        "bsdtar cf - .",
        "tar c --zstd .",
        "bsdtar cf - --zstd .",
        "tar c . | zstd --long",
        "tar c . | pzstd -p 2",
        "tar c . | split -b 100K --filter=zstd",
        "zip -qry ../plain.zip . && cat ../plain.zip",
        "zip -qry -0 -fz ../stored64.zip . && cat ../stored64.zip",
        "bsdtar cf - --format=zip .",
    ];
    let mut web = json!({"id": "web", "launchables": {}});
    for (number, pack) in ways.iter().enumerate() {
        let name = format!("way-{number}");
        web["launchables"][&name] = packed(sandbox, &name, pack);
    }
    server.release_web(&web, json!({})).await.expect(200);
    let wanted = shell(sandbox, &format!("cd tree {DESCRIBE}"));
    for (number, pack) in ways.iter().enumerate() {
        let found = shell(sandbox, &format!("cd agent/pods/web/installs/way-{number}/current/ {DESCRIBE}"));
        assert_eq!(found, wanted, "{pack}");
    }
}

#[tokio::test]
async fn what_cannot_be_unpacked_as_it_was_is_refused_by_name() {
    let (server, agent) = one_node().await;
    shell(&agent.sandbox, MAKE_TREE);
    for (app, pack, cause) in [
        (
            "old",
            "tar cz --format=posix --sparse-version=0.0 holes",
            r#""holes": it is a sparse file in an old"#,
        ),
        ("pipe", "mkfifo pipe; bsdtar czf - pipe", r#""pipe": it is a device or a pipe"#),
        ("up", "tar czP ../tree/file", r#""../tree/file": it would leave the folder"#),
        ("zip-up", "zip -q - ../tree/file", r#""../tree/file": it would leave the folder"#),
        ("locked", "zip -q -P word - file", r#""file": it is encrypted"#),
        (
            "cut",
            "zip -q ../in.zip file; zip -qj0 ../out.zip ../in.zip holes; head -c 9000 ../out.zip",
            "it is damaged",
        ),
        ("window", "tar c file | zstd --long=31", "it needs over 128 MiB of memory"),
        ("many", MANY_ENTRIES, "it has over 500000 entries"),
    ] {
        let pod = json!({"id": app, "launchables": {"main": packed(&agent.sandbox, app, pack)}});
        let failed = failure_of(&server, &pod).await;
        assert!(text(&failed["message"]).contains(cause), "{failed}");
    }
}

#[tokio::test]
async fn the_programs_of_a_zip_without_unix_modes_can_run_and_its_other_files_cannot() {
    let (server, agent) = one_node().await;
    shell(&agent.sandbox, "mkdir tree");
    let mut web = json!({"id": "web", "launchables": {}});
    for (name, arguments) in [("python", "3 /"), ("windows", r"0 '\'")] {
        let location =
            packed(&agent.sandbox, name, &format!("{WITHOUT_MODES} {arguments}"))["location"].take();
        web["launchables"][name] = json!({"launchable_type": "hoist", "location": location});
    }
    server.release_web(&web, json!({})).await.expect(200);
    for name in ["python", "windows"] {
        assert_eq!(agent.written("web", name).await, "read");
        shell(&agent.sandbox, &format!("test ! -x agent/pods/web/installs/{name}/current/é/data"));
    }
}
