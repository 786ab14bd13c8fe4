//! `rollfarm secret`, and secrets in the files of `apply`.

use base64::Engine;

use super::*;

/// The bytes that a pod would be given for each of these keys of the secret `db`.
async fn values_given(server: &Server, keys: &[&str]) -> Vec<Vec<u8>> {
    let fleet = FakeFleet::start(server, 1).await;
    fleet.set_agent_version(&["n1"], Some("0.2.0")).await;
    let files: Value = keys.iter().map(|key| (*key, json!({"secret": format!("db/{key}")}))).collect();
    server.settled_rc(rc(&v1().with(json!({"files": files})), 1)).await;
    let node = server.grant(json!({"role": "node", "node": "n1"})).await;
    let serial = server.pod("n1", "web").await["intent"]["serial"].take();
    let values =
        node.get("/v1/pods/n1/web/secrets").query("serial", serial).await.expect(200)["values"].take();
    keys.iter()
        .map(|key| base64::prelude::BASE64_STANDARD.decode(text(&values[format!("db/{key}")])).unwrap())
        .collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn a_piped_line_loses_what_an_editor_wrapped_it_in_and_anything_else_stays_whole() {
    let (server, _keys) = server_with_key(&[]).await;
    let line = " pä$$ 'wo\"rd' ${PORT} ";
    let pem = "-----BEGIN KEY-----\r\nabc\r\n-----END KEY-----\r\n";
    let binary: Vec<u8> = (0..=255).chain([b'\n']).collect();
    let cases: [(&str, Vec<u8>, &[u8]); 8] = [
        ("blank-lines", format!("{line}\n\n\n").into(), line.as_bytes()),
        ("plain", line.into(), line.as_bytes()),
        ("echoed", format!("{line}\n").into(), line.as_bytes()),
        ("notepad", format!("\u{feff}{line}\r\n").into(), line.as_bytes()),
        ("powershell", utf16(&format!("{line}\r\n")), line.as_bytes()),
        ("pem", pem.into(), pem.as_bytes()),
        ("binary", binary.clone(), &binary),
        ("large", vec![b'x'; 65_536], &[b'x'; 65_536]),
    ];
    for (key, input, _) in &cases {
        assert_ran(run(&server, &format!("secret set db {key} --app web"), input).await, 0, "secret db");
    }
    fs::write(server.sandbox.join("token"), "exact\n").unwrap();
    fs::write(
        server.sandbox.join("prod.env"),
        utf16("# Production\r\nexport A=pa$$word\r\nB=\"two\r\nlines\"\r\n"),
    )
    .unwrap();
    assert_ran(
        run(&server, "secret set db --from-file file=token --from-env-file prod.env", "").await,
        0,
        "Set A, B, file",
    );

    let mut expected: Vec<(&str, &[u8])> = cases.iter().map(|(key, _, value)| (*key, *value)).collect();
    expected.extend([("file", &b"exact\n"[..]), ("A", b"pa$$word"), ("B", b"two\nlines")]);
    let (keys, values): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    assert_eq!(values_given(&server, &keys).await, values);
}

#[tokio::test]
async fn a_slip_in_setting_a_value_changes_nothing_and_does_not_repeat_the_value() {
    let (server, _keys) = server_with_key(&["--no-farms"]).await;
    let before = create_secret(&server, "first").await;
    fs::write(server.sandbox.join("bad.env"), "A=1\nhunter2\n").unwrap();

    for (line, input, words) in [
        ("secret set db password hunter2", "", "cannot be given on the command line"),
        ("secret set db password=hunter2", "", "cannot be given on the command line"),
        ("secret set db password", "\n", "is empty"),
        ("secret set db password", &"hunter2".repeat(20_000), "at most 100 KiB"),
        ("secret set db --from-env-file bad.env", "", "bad.env: line 2 is not KEY=VALUE"),
        ("secret set db --from-file password=absent", "", "cannot read absent"),
        ("secret set db", "", "say what to set"),
        ("secret set dbb password", "hunter2", "--app"),
        ("secret unset db pasword", "", "has only these keys: password"),
    ] {
        let ran = run(&server, line, input).await;
        assert!(!ran.1.contains("hunter2"), "{}", ran.1);
        assert_ran(ran, 1, words);
    }
    assert_eq!(server.list("/v1/secrets").await, [before]);
    assert_ran(run(&server, "secret list", "").await, 0, "db password web* 0");
    assert_ran(run(&server, "secret unset db password", "").await, 0, "Removed password");
    assert_eq!(server.read(SECRET).await["keys"], json!([]));
}

#[tokio::test]
async fn a_deployment_may_refer_to_a_secret_later_in_the_same_input() {
    let (server, keys) = server_with_key(&[]).await;
    let site = Site { agents: Agent::fleet(&server, 1).await, server, keys };
    let deployment = wish(&app("one"), 1).with(json!({"kind": "deployment", "name": "web"}));
    let with_secret = |fields: Value| {
        format!("{deployment}\n{}", json!({"kind": "secret", "name": "db", "apps": ["web"]}).with(fields))
    };
    let apply = async |line, input: String| run(&site.server, line, input).await;

    assert_ran(
        apply("apply -f -", with_secret(json!({"values": {"user": "x"}}))).await,
        1,
        "no key password",
    );
    assert_ran(
        apply("apply -f -", with_secret(json!({"apps": ["shop"]}).with(password("first")))).await,
        1,
        "not for web",
    );
    assert_ran(apply("plan -f -", with_secret(password("first"))).await, 0, "Wave 1: add n1");
    assert!(site.server.list("/v1/secrets").await.is_empty());

    assert_ran(apply("apply -f -", with_secret(password("first"))).await, 0, "Created secret db");
    site.assert_all_run("one first").await;
    assert_ran(apply("apply -f -", with_secret(password(WRONG))).await, 3, "still runs the old one");
    assert_ran(apply("apply -f -", with_secret(password("second"))).await, 0, "Changed secret db");
    site.assert_all_run("one second").await;

    let (_, exported) = run(&site.server, "export", "").await;
    assert!(exported.contains("kind: secret") && !exported.contains("second"), "{exported}");
    assert_ran(apply("apply -f -", exported).await, 0, "No change to secret db");
}

#[tokio::test]
async fn new_code_and_its_new_value_in_one_input_are_one_release() {
    let site = Site::running(2).await;
    let secret = json!({"kind": "secret", "name": "db", "apps": ["web"]}).with(password("second"));
    let deployment = wish(&app("two"), 2).with(json!({"kind": "deployment", "name": "web"}));
    // These are sent in between, which gives a rotation the time to start.
    let others = (0..20).map(|number| {
        format!("{}\n", json!({"kind": "node", "name": format!("spare{number}"), "scheduling": "cordoned"}))
    });
    let input = format!("{secret}\n{}{deployment}", others.collect::<String>());

    assert_ran(run(&site.server, "apply -f -", input).await, 0, "It is at release 2");
    site.assert_all_run("two second").await;
    assert_eq!(site.causes().await, ["apply", "apply"]);
}

/// Types into the prompt of a command through a real terminal, and exits with the command's code.
const TYPIST: &str = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
shown = b""
try:
    while b"not shown" not in shown:
        shown += os.read(terminal, 4096)
    os.write(terminal, os.environb[b"TYPED"])
    while True:
        shown += os.read(terminal, 4096)
except OSError:
    sys.stdout.buffer.write(shown)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;

#[tokio::test]
async fn a_prompt_takes_one_line_and_refuses_what_the_terminal_may_have_cut() {
    let (server, _keys) = server_with_key(&[]).await;
    for (typed, code, words) in [
        ("hunter2-pä$$x\x7f\r", 0, "Created secret db"),
        ("hunter2\rits second line", 1, "takes one line"),
        (&format!("{}\r", "hunter2".repeat(1000)), 1, "takes one line"),
        ("hunter2\x1b[D3\r", 1, "such as an arrow"),
        ("\r", 1, "is empty"),
    ] {
        let mut command = std::process::Command::new("python3");
        command.args([
            "-c",
            TYPIST,
            env!("CARGO_BIN_EXE_rollfarm"),
            "secret",
            "set",
            "db",
            "word",
            "--app",
            "web",
        ]);
        command
            .env("TYPED", typed)
            .env("ROLLFARM_SERVER", server.url())
            .env("ROLLFARM_TOKEN", server.token());
        let mut process = Process::spawn("typist", &mut command, &server.sandbox);
        let ran = (process.wait().await.code().unwrap(), process.stdout() + &process.stderr());
        assert!(!ran.1.contains("hunter2"), "{}", ran.1);
        assert_ran(ran, code, words);
    }
    assert_eq!(values_given(&server, &["word"]).await, ["hunter2-pä$$".as_bytes()]);
}
