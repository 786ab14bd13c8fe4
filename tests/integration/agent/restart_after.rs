//! `status.restart_after`.

use super::{POD, failure_of, one_node, reality, until_message};
use crate::support::*;

#[tokio::test]
async fn a_program_that_hangs_is_restarted_on_its_port_and_one_without_the_setting_is_not() {
    let (server, agent) = one_node().await;
    let mut web = http_pod("web", "v1");
    web["status"]["timeout"] = json!("1s");
    web["launchables"]["server"]["restart_timeout"] = json!("1s");
    server.settled_rc(rc(&web.clone().with(json!({"id": "patient"})), 1)).await;
    web["status"]["restart_after"] = json!("1s");
    server.settled_rc(rc(&web, 1)).await;
    let (before, mut history) = (server.read(POD).await, PodHistory::from_now(&server).await);
    let [patient, hung] = ["patient", "web"].map(|app| agent.pids(app)[0]);
    send_signal(patient, Signal::STOP);
    send_signal(hung, Signal::STOP);

    let back =
        reality(&server, POD, |reality| reality["restarts"] != 0 && reality["health"] == "passing").await;
    assert_has(&back, json!({"port": before["reality"]["port"], "serial": before["reality"]["serial"]}));
    assert!(!is_running(hung));
    let port = &back["port"];
    let why = format!("it is being restarted because the check of / on port {port} got no answer within 1s");
    assert_eq!(history.catch_up().await.most(|pod| pod["reality"]["message"] == why), 1);
    assert_eq!(history.most(|pod| pod["reality"]["message"].to_string().contains("supervisor")), 0);
    assert_eq!(until_message(&server, "/v1/pods/n1/patient", "got no answer").await["restarts"], 0);
    assert_eq!(agent.pids("patient"), [patient]);
    send_signal(patient, Signal::CONT);
}

#[tokio::test]
async fn restarts_that_do_not_help_are_a_crash_loop_that_names_the_check() {
    let (server, agent) = one_node().await;
    let status = json!({"command": ["test", "-e", "mended"], "interval": "100ms", "restart_after": "1s"});
    let failed = failure_of(&server, &manifest("web", "v1").with(json!({"status": status}))).await;
    assert_eq!(failed["message"], "it was restarted because the check's command exited with code 1");
    std::fs::write(agent.pod_file("web", "mended"), "").unwrap();
    server.until(POD, |pod| pod["healthy"] == true).await;
}
