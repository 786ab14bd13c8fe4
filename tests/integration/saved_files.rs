//! Files as people really save them, through the API and through `apply`.

use reqwest::Method;

use crate::support::*;

const CLEAN: &str = "\
kind: deployment
name: web
replicas: 0
node_selector: role=web
manifest:
  id: web
  launchables:
    a: {launchable_type: exec, command: [run], env: {A: yes, B: no, C: 0755, D: 1.10, E: 8080}}
    b: {launchable_type: exec, command: [run], env: {A: yes, B: no, C: 0755, D: 1.10, E: 8080}}
";
const WITH_ANCHORS: &str = "\
manifest:
  launchables:
    b: &shared
      env: {E: 8080, D: 1.10, C: 0755, B: no, A: yes}   # as typed
      command: [run]
      launchable_type: exec
    a: {<<: *shared}
  id: web
node_selector: role=web
replicas: 0
name: WEB
kind: deployment
";

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

async fn put(server: &Server, file: &[u8]) -> Reply {
    server.call(Method::PUT, "/v1/deployments/web").body("application/yaml", file.to_vec()).await
}

/// The exit code, and all that it printed.
async fn apply(server: &Server, file: &[u8]) -> (Option<i32>, String) {
    std::fs::write(server.sandbox.join("web.yaml"), file).unwrap();
    let mut apply = server.cli(&["apply", "--no-wait", "-f", "web.yaml"]);
    (apply.wait().await.code(), apply.stdout() + &apply.stderr())
}

/// Each number that follows "line " or the file's name.
fn lines_named_in(text: &str) -> Vec<u32> {
    let rests = ["line ", "web.yaml:"].into_iter().flat_map(|marker| text.split(marker).skip(1));
    rests.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()).collect()
}

#[tokio::test]
async fn every_way_of_saving_a_file_is_the_same_wish() {
    let server = Server::with(&["--no-farms"]).await;
    let clean = put(&server, CLEAN.as_bytes()).await.expect(201);
    let env = json!({"A": "yes", "B": "no", "C": "0755", "D": "1.10", "E": "8080"});
    assert_eq!(clean["manifest"]["launchables"]["a"]["env"], env);
    let (windows, json) = (CLEAN.replace('\n', "\r\n"), format!("{clean:#}"));

    for file in [
        format!("\u{feff}{CLEAN}").into_bytes(),
        windows.clone().into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        format!("# web\n---\n{CLEAN}\n---\n# the end").into_bytes(),
        WITH_ANCHORS.into(),
        json.replace("  ", "\t").into_bytes(),
        utf16(&json, u16::to_le_bytes),
    ] {
        assert_eq!(put(&server, &file).await.expect(200), clean);
        let (code, said) = apply(&server, &file).await;
        assert_eq!(code, Some(0), "{said}");
        assert_eq!(server.read("/v1/deployments/web").await["version"], clean["version"]);
    }
    let several = format!("---\n{windows}---\r\n\r\n---\r\nkind: node\r\nname: Web-1.Example.COM\r\n---\r\n");
    assert_eq!(apply(&server, &utf16(&several, u16::to_le_bytes)).await.0, Some(0));
    server.read("/v1/nodes/web-1.example.com").await;
    let rc = text(&clean["status"]["rc"]);
    assert_eq!(server.read(&format!("/v1/rcs/{}", rc.to_uppercase())).await["id"], rc);
}

#[tokio::test]
async fn a_faulty_file_is_refused_with_its_name_its_line_and_the_cause() {
    let server = Server::with(&["--no-farms"]).await;
    let laughs = (1..40)
        .fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for (file, line, cause) in [
        (format!("{CLEAN}replicas: 1\n"), Some(10), "given twice"),
        (CLEAN.replace("replicas", "replica"), Some(3), "did you mean replicas"),
        (format!("{CLEAN}  replicas: 1\n"), Some(10), "unknown field"),
        (CLEAN.replace("role=web", "role in (web"), Some(4), "node_selector"),
        (CLEAN.replace("role=web", "' '"), Some(4), "node_selector"),
        (CLEAN.replace("  id", "\tid"), Some(6), "tab"),
        (CLEAN.replace("kind: ", "kind:\u{a0}"), Some(1), "no-break space"),
        (laughs, None, "aliases"),
        (format!("{CLEAN}  config: {{a: {}{}}}\n", "[".repeat(50), "]".repeat(50)), None, "nested"),
        (format!("{CLEAN}  config: {{a: {}}}\n", "x".repeat(1 << 20)), None, "MiB"),
    ] {
        let (reply, (code, said)) =
            (put(&server, file.as_bytes()).await, apply(&server, file.as_bytes()).await);
        assert!(
            (400..500).contains(&reply.status) && code == Some(1) && said.contains("web.yaml"),
            "{reply:?} {said}"
        );
        for text in [&reply.text, &said] {
            let has_line = |line| lines_named_in(text).contains(&line);
            assert!(text.contains(cause) && line.is_none_or(has_line), "{text}");
        }
    }
    assert_eq!(server.revision().await, 0);
}

#[tokio::test]
async fn a_token_file_is_read_however_it_was_saved() {
    let server = Server::with(&["--no-farms"]).await;
    let folder = server.sandbox.home().join(".config/rollfarm");
    std::fs::create_dir_all(&folder).unwrap();
    let line = format!("{}\r\n", server.token());
    let can_read = async |token: Option<&str>| {
        let mut command = server.sandbox.rollfarm();
        command.args(["get", "nodes", "--server", server.url()]).envs(token.map(|it| ("ROLLFARM_TOKEN", it)));
        Process::spawn("the CLI", &mut command, &server.sandbox).wait().await.success()
    };
    let with_mark = format!("\u{feff}{line}");
    for file in
        [with_mark.clone().into_bytes(), utf16(&line, u16::to_le_bytes), utf16(&line, u16::to_be_bytes)]
    {
        std::fs::write(folder.join("token"), file).unwrap();
        assert!(can_read(None).await);
    }
    assert!(can_read(Some(&with_mark)).await);
}

#[tokio::test]
async fn config_that_other_readers_of_yaml_take_for_booleans_and_numbers_stays_text_with_a_warning() {
    let server = Server::with(&["--no-farms"]).await;
    // Without a node that matches, another warning would come first.
    server.create_node("n1", json!({"role": "web"})).await;
    let typed = format!("{CLEAN}  config: {{debug: off, mode: 0644, ports: {{8080: a}}}}\n");
    let named = "config.debug, config.mode, the key config.ports.8080";
    let (code, said) = apply(&server, typed.as_bytes()).await;
    assert!(code == Some(0) && said.contains(named), "{said}");
    let stored = server.read("/v1/deployments/web").await;
    assert_eq!(stored["manifest"]["config"], json!({"debug": "off", "mode": "0644", "ports": {"8080": "a"}}));
    assert!(put(&server, typed.as_bytes()).await.header("warning").is_some_and(|said| said.contains(named)));
    let mut plan = server.cli(&["plan", "-f", "web.yaml"]);
    plan.wait().await;
    assert!(plan.stdout().contains(named), "{}", plan.stdout());

    let quoted = format!("{CLEAN}  config: {{debug: 'off', mode: '0644', ports: {{'8080': a}}}}\n");
    let reply = put(&server, quoted.as_bytes()).await;
    assert_eq!((&reply.expect(200)["version"], reply.header("warning")), (&stored["version"], None));
}
