//! `{from: PATH}` among a manifest's files.

use std::fs;

use super::*;

fn deployment(files: &str) -> String {
    format!(
        "kind: deployment\nname: web\nreplicas: 0\nnode_selector: '*'\nmanifest:\n  id: web\n  files:\n    {files}\n"
    )
}

async fn shell_with_folder() -> (Server, Shell) {
    let server = Server::with(&["--no-farms"]).await;
    let shell = Shell::at(&server);
    fs::create_dir(shell.sandbox.join("site")).unwrap();
    (server, shell)
}

#[tokio::test]
async fn a_file_is_read_from_beside_its_document_and_sent_byte_for_byte() {
    let (server, shell) = shell_with_folder().await;
    let content = "\u{feff}PORT = ${PORT}\r\n\tname = \"é ${var.env}\" \\\n\n";
    shell.write("site/prod.py", content);
    shell.write("prod.py", "from the working folder");
    shell.write("site/web.yaml", deployment("conf/settings.py: {from: './${var.env}.py', fill_in: true}"));
    let sent = |text: &str| json!({"conf/settings.py": {"text": text, "fill_in": true}});

    shell.ok("apply --no-wait -f site --var env=prod").await;
    assert_eq!(server.read("/v1/deployments/web").await["manifest"]["files"], sent(content));
    assert_has(&shell.ok("plan -f site/web.yaml --var env=prod").await, &["No change"]);

    let mut command = shell.command("apply --no-wait -f - --var env=prod");
    command.stdin(fs::File::open(shell.sandbox.join("site/web.yaml")).unwrap());
    Ran::of(Process::spawn("apply", &mut command, &shell.sandbox)).await.exits(0);
    assert_eq!(
        server.read("/v1/deployments/web").await["manifest"]["files"],
        sent("from the working folder")
    );
}

#[tokio::test]
async fn a_manifest_that_is_one_string_can_name_a_file() {
    let (_server, shell) = shell_with_folder().await;
    shell.write("site/version", "1.10");
    shell.write("site/web.yaml", deployment("v: {from: version}").replace("manifest:", "manifest: |"));
    let made = shell.json("apply --dry-run -f site/web.yaml").await;
    assert_eq!(made["manifest"]["files"], json!({"v": {"text": "1.10"}}));
}

#[tokio::test]
async fn a_file_that_is_missing_binary_or_too_large_is_named_with_its_line() {
    let (_server, shell) = shell_with_folder().await;
    fs::write(shell.sandbox.join("site/key.der"), [0x30, 0x82, 0xff]).unwrap();
    shell.write("site/zeros", "a\0b");
    shell.write("site/half", "x".repeat(200 << 10));
    for (files, fault) in [
        (
            "a.py: {from: ./gone.py}",
            "web.yaml:8: deployment web: manifest.files.a.py.from: cannot read site/gone.py",
        ),
        ("a: {from: key.der}", "site/key.der is not UTF-8 text"),
        ("a: {from: zeros}", "keep a binary file in a secret"),
        ("a: {from: half}\n    b: {from: half}", "manifest.files.b.from: site/half is too large"),
        ("a: {from: half, text: x}", "only one of from, text and secret"),
        ("a: {from: [half]}", "expected the path of a file"),
    ] {
        shell.write("site/web.yaml", deployment(files));
        shell.run("apply -f site/web.yaml").await.fails_with(1, fault);
    }
}
