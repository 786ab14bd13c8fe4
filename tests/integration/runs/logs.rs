//! Choosing and merging the lines of pods.

use super::*;

/// Prints the text of each file `say-PROGRAM` that appears, and exits after "bye".
fn parrot(program: &str) -> Value {
    script(&format!(
        "while sleep 0.02; do [ -e say-{program} ] || continue; mv say-{program} {program}; cat {program}; ! grep -q bye {program} || exit 1; done"
    ))
}

#[tokio::test]
async fn lines_are_merged_by_time_and_chosen_by_time_program_and_process_and_none_is_stored() {
    let site = Site::start(2).await;
    let manifest = json!({"id": "web", "launchables": {"a": parrot("a"), "b": parrot("b")}});
    site.server.release_web(&manifest, json!({"replicas": 2})).await.expect(200);
    let logs = async |options: &str| {
        let (code, stdout, stderr) =
            site.cli(&format!("logs web{options}").split(' ').collect::<Vec<_>>()).await;
        assert_eq!(code, 0, "{stderr}");
        stdout
    };
    let say = async |node: usize, program: &str, line: &str| {
        let agent = &site.agents[node - 1];
        fs::write(agent.pod_file("web", "draft"), format!("{line}\n")).unwrap();
        fs::rename(agent.pod_file("web", "draft"), agent.pod_file("web", &format!("say-{program}"))).unwrap();
        eventually("it has said that", async || logs("").await.contains(line).then_some(())).await;
    };
    say(2, "b", "first").await;
    say(1, "a", "second").await;
    say(2, "a", "third").await;
    say(1, "b", "fourth").await;
    assert_eq!(logs("").await, "n2 b | first\nn1 a | second\nn2 a | third\nn1 b | fourth\n");
    assert_eq!(logs(" --program b").await, "n2 | first\nn1 | fourth\n");

    let timed = logs(" --times").await;
    let third = timed.lines().nth(2).unwrap().split(' ').next().unwrap();
    assert_eq!(logs(&format!(" --since {third}")).await, "n2 a | third\nn1 b | fourth\n");
    assert_eq!(logs(" --since 1h").await, logs("").await);
    assert_eq!(site.database_mentions("fourth").await, 0);

    say(1, "a", "bye").await;
    say(1, "a", "again").await;
    assert_eq!(logs(" --node n1 --program a --previous").await, "second\nbye\n");
    assert_says(&site.cli(&["logs", "web", "--program", "c"]).await.2, "has a program \"c\"");
}
