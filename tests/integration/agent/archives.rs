//! What GNU tar and bsdtar write unpacks to the files that they were given.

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

fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut command = sandbox.command("sh");
    let output =
        command.env("LANG", "C.UTF-8").args(["-ec", &format!("umask 022\n{script}")]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout.escape_ascii().to_string()
}

fn packed(sandbox: &Sandbox, name: &str, pack: &str) -> Value {
    let location = sandbox.join(&format!("{name}.tgz"));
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
    ] {
        let pod = json!({"id": app, "launchables": {"main": packed(&agent.sandbox, app, pack)}});
        let failed = failure_of(&server, &pod).await;
        assert!(text(&failed["message"]).contains(cause), "{failed}");
    }
}
