//! `POST .../deploy`, and the note that names a version.

use super::*;

fn url(version: &str) -> String {
    format!("https://example.com/web-{version}.tar.gz")
}

fn artifact(version: &str) -> Value {
    hoist_pod(&url(version))
}

impl Site {
    /// Two pods of `manifest`, with the note `1.0`.
    async fn noted(path: &'static str, manifest: &Value) -> Self {
        let site = Self::empty(path, 2, NEVER_LOST).await;
        site.establish(site.sized(wish(manifest, json!({})), 2).with(json!({"note": "1.0"}))).await;
        site
    }

    fn deploy(&self, body: Value) -> Call {
        self.server.post(&format!("{}/deploy", self.path), body)
    }

    /// Waits for a write's release to succeed, and returns what the status then calls it.
    async fn runs_after(&self, write: Call) -> Value {
        self.wait(&write.await.expect(200)).await.expect(200)["status"]["manifest_release"].take()
    }

    async fn notes(&self) -> Value {
        self.releases().await.iter().map(|release| release["note"].clone()).collect()
    }
}

#[tokio::test]
async fn it_changes_the_artifact_and_the_note_of_either_kind_and_nothing_else() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let manifest = artifact("1.0").with(json!({"config": {"kept": true}}));
        let site = Site::noted(path, &manifest).await;
        let mut expected = site.patch(json!({"labels": {"team": "shop"}})).await;
        let request = json!({"location": url("1.1"), "sha256": "AB".repeat(32), "note": " 1.1 "});
        site.deploy(request.clone()).query("dry_run", true).await.expect(200);
        site.deploy(request.clone()).if_match(&json!(1)).await.expect(412);
        assert_eq!(site.releases().await.len(), 1);

        assert_eq!(site.runs_after(site.deploy(request.clone())).await, json!({"number": 2, "note": "1.1"}));
        let after = site.read().await;
        let launchable = &mut expected["manifest"]["launchables"]["app"];
        (launchable["location"], launchable["sha256"]) = (json!(url("1.1")), json!("ab".repeat(32)));
        let changed =
            ["version", "updated_at", "status"].map(|field| (field.to_owned(), after[field].clone()));
        assert_eq!(after, expected.with(changed.into_iter().collect()).with(json!({"note": "1.1"})));
        assert_eq!(site.server.nodes_wanting(&after["manifest"]).await.len(), 2);
        assert_eq!(site.deploy(request).await.expect(200)["version"], after["version"]);
    }
}

#[tokio::test]
async fn without_a_note_a_release_is_called_by_its_artifact_and_never_by_its_credentials() {
    let site = Site::noted(DEPLOYMENT, &artifact("1.0")).await;
    let location = "https://ci:hunter2@example.com/builds/web-1.1.tar.gz?signature=hunter2";
    let release = site.runs_after(site.deploy(json!({"location": location}))).await;
    assert_eq!(release, json!({"number": 2, "note": "web-1.1.tar.gz"}));
    assert_eq!(site.notes().await, json!([null, "1.0"]));

    let viewer = site.server.grant(json!({"name": "v", "role": "viewer"})).await;
    for path in [DEPLOYMENT, "/v1/deployments/web/releases", "/v1/rcs", "/v1/rolls", "/v1/events"] {
        let seen = viewer.read(path).await.to_string();
        assert!(seen.contains("web-1.1.tar.gz") && !seen.contains("hunter2"), "{path}: {seen}");
    }
}

#[tokio::test]
async fn of_several_launchables_one_is_named_and_the_release_is_called_by_its_artifact() {
    let mut manifest = artifact("1.0");
    manifest["launchables"]["sidecar"] = script("sleep 600");
    let site = Site::noted(DEPLOYMENT, &manifest).await;
    site.runs_after(site.deploy(json!({"location": url("1.1")}))).await;
    let worker =
        |version: &str| json!({"launchable_type": "hoist", "location": format!("/srv/worker-{version}.tar")});
    site.patch(json!({"manifest": {"launchables": {"worker": worker("1")}}})).await;

    let request = json!({"location": "/srv/worker-2.tar"});
    assert!(site.deploy(request.clone()).await.invalid("launchable").ends_with("app, sidecar, worker"));
    let misspelt = site.deploy(request.clone().with(json!({"launchable": "wroker"}))).await;
    assert!(misspelt.invalid("launchable").contains("wroker"));
    let release = site.runs_after(site.deploy(request.with(json!({"launchable": "worker"})))).await;
    assert_eq!(release["note"], "worker-2.tar");
    assert_eq!(site.runs_after(site.act("restart")).await["note"], "worker-2.tar");
    let launchables = site.read().await["manifest"]["launchables"].take();
    assert_eq!((&launchables["app"]["location"], &launchables["worker"]), (&json!(url("1.1")), &worker("2")));
}

#[tokio::test]
async fn a_faulty_request_is_refused_by_its_field_and_changes_nothing() {
    let mut manifest = artifact("1.0");
    manifest["launchables"]["app"]["sha256"] = json!("a".repeat(64));
    let site = Site::noted(DEPLOYMENT, &manifest).await;
    let before = site.read().await;
    let sound = json!({"location": url("1.1"), "sha256": "b".repeat(64)});
    for (fault, field) in [
        (json!({"sha256": null}), "sha256"),
        (json!({"sha256": ""}), "sha256"),
        (json!({"sha256": "abc"}), "sha256"),
        (json!({"location": null}), "location"),
        (json!({"location": ""}), "location"),
        (json!({"location": "web.tar.gz"}), "location"),
        (json!({"image": "web:1.1"}), "image"),
        (json!({"replicas": 9}), "replicas"),
        (json!({"note": "two\nlines"}), "note"),
        (json!({"note": "\u{1b}[2J"}), "note"),
        (json!({"note": "a\0b"}), "note"),
        (json!({"note": "é".repeat(101)}), "note"),
    ] {
        site.deploy(sound.clone().with(fault)).await.invalid(field);
    }
    site.server.post("/v1/deployments/other/deploy", sound.clone()).await.problem(404, "not_found");
    assert_eq!(site.read().await, before);
    site.deploy(sound.with(json!({"note": "é".repeat(100)}))).await.expect(200);
}

#[tokio::test]
async fn it_takes_the_right_to_the_app_and_a_freeze_stops_all_but_a_correction() {
    let site = Site::noted(DEPLOYMENT, &artifact("1.0")).await;
    let (path, request) = (format!("{DEPLOYMENT}/deploy"), json!({"location": url("1.1")}));
    for token in
        [json!({"name": "v", "role": "viewer"}), json!({"name": "o", "role": "deployer", "apps": ["api"]})]
    {
        site.server.grant(token).await.post(&path, request.clone()).await.problem(403, "forbidden");
    }
    let ci = site.server.grant(json!({"name": "ci", "role": "deployer", "apps": ["web"]})).await;
    site.server.put("/v1/freezes/all", json!({})).await.expect(201);
    ci.post(&path, request.clone()).await.problem(409, "frozen");
    ci.post(&path, json!({"location": url("1.0"), "note": "1.0.0"})).await.expect(200);

    site.server.delete("/v1/freezes/all").await.expect(204);
    site.runs_after(ci.post(&path, request)).await;
    assert_eq!(texts(&site.releases().await, "actor"), ["ci", "admin"]);
    assert_eq!(site.notes().await, json!([null, "1.0.0"]));
}

#[tokio::test]
async fn a_note_goes_with_its_version_through_a_failure_a_restart_a_retry_and_a_rollback() {
    let site = Site::noted(DEPLOYMENT, &artifact("1.0")).await;
    site.fleet.set(&artifact("1.1"), Conduct::Failed).await;
    let broken = site.deploy(json!({"location": url("1.1"), "note": "1.1"})).await.expect(200);
    let problem = site.ends_as(&broken, "rolled_back").await;
    assert_eq!(problem["roll"]["release"], json!({"number": 2, "note": "1.1"}));
    assert_eq!(site.read().await["status"]["manifest_release"], json!({"number": 1, "note": "1.0"}));
    let alerts = site.server.list("/v1/alerts").await;
    assert_says(&alerts[0], "Release 2 (1.1) of deployment web was rolled back.");

    assert_eq!(site.runs_after(site.act("restart")).await, json!({"number": 3, "note": "1.0"}));
    assert_eq!(site.read().await["note"], "1.1");
    site.fleet.set(&artifact("1.1"), Conduct::Healthy).await;
    assert_eq!(site.runs_after(site.act("retry")).await, json!({"number": 4, "note": "1.1"}));
    assert_eq!(site.runs_after(site.act("rollback")).await, json!({"number": 5, "note": "1.0"}));
    assert_eq!(site.read().await["note"], "1.0");

    let events = site.server.list("/v1/events").await;
    let details = texts(&events, "detail").join("\n");
    for words in ["Placed release 1 (1.0) on", "Switched to release 2 (1.1) on", "starts release 5 (1.0) of"]
    {
        assert!(details.contains(words), "{words:?} is not in {details}");
    }
    assert_eq!(events.iter().filter(|event| event["action"] == "deploy").count(), 1);
}

#[tokio::test]
async fn a_note_that_changes_alone_renames_the_release_everywhere_and_touches_no_pod() {
    let site = Site::noted(DEPLOYMENT, &artifact("1.0")).await;
    let named = async |note: &str| {
        let status = site.patch(json!({"note": note})).await["status"].take();
        let release = json!({"number": status["release"], "note": note});
        assert_eq!(status["manifest_release"], release);
        assert_eq!(site.server.read(&rc_path(&status["rc"])).await["release"], release);
        assert_eq!(
            site.server.read(&format!("/v1/rolls/{}", text(&status["roll"]))).await["release"],
            release
        );
    };
    let mut history = site.history().await;
    named("1.0.0").await;
    site.after_next_pass().await;
    assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);

    site.fleet.set(&artifact("1.1"), Conduct::Installing).await;
    site.deploy(json!({"location": url("1.1"), "note": "1.2"})).await.expect(200);
    named("1.1").await;
    assert_eq!(site.notes().await, json!(["1.1", "1.0.0"]));
    // The version is still that one, whatever a later file leaves out.
    site.patch(json!({"note": null})).await;
    assert_eq!(site.notes().await, json!(["1.1", "1.0.0"]));
}

#[tokio::test]
async fn an_older_client_keeps_the_note_and_is_warned_when_that_names_another_artifact() {
    let site = Site::noted(DEPLOYMENT, &artifact("1.0")).await;
    let put = |version, replicas| {
        site.put(site.sized(wish(&artifact(version), json!({})), replicas))
            .header("user-agent", "rollfarm/0.1.0")
    };
    let warns = |reply: &Reply| {
        reply
            .headers
            .get_all("warning")
            .iter()
            .any(|text| text.to_str().unwrap().contains("the note does not"))
    };
    let (scaled, released) = (put("1.0", 1).await, put("1.1", 1).await);
    assert_eq!((&scaled.expect(200)["note"], warns(&scaled)), (&json!("1.0"), false));
    assert_eq!((&released.expect(200)["note"], warns(&released)), (&json!("1.0"), true));
}
