//! The scripts of examples/ci, run by bash with what each CI system gives a job, against a real agent.

use super::*;

const PROVIDERS: &str = include_str!("../../../examples/ci/provider.yaml");
const GITHUB: &str = include_str!("../../../examples/ci/github-actions.yml");
const GITLAB: &str = include_str!("../../../examples/ci/gitlab-ci.yml");

#[tokio::test]
async fn each_workflow_ships_its_own_app_with_no_stored_secret() {
    let (server, github, gitlab, job) =
        (Server::start().await, Issuer::start().await, Issuer::start().await, Sandbox::new());
    let agent = Agent::start(&server, "n1").await;
    let (files, admin) = (FileServer::of(&job).await, Shell::at(&server));
    let builds = files.url("").trim_end_matches('/').to_owned();
    admin.write("as-it-is.yaml", PROVIDERS);
    admin.ok("apply --dry-run -f as-it-is.yaml").await;
    let providers = PROVIDERS
        .replace("https://token.actions.githubusercontent.com", &github.url)
        .replace("https://gitlab.com", &gitlab.url);
    admin.write(
        "providers.yaml",
        providers
            .replace("https://rollfarm.example.com:7640", server.url())
            .replace("https://builds.example.com", &builds),
    );
    admin.ok("apply -f providers.yaml").await;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_rollfarm"), job.join("rollfarm")).unwrap();
    std::fs::create_dir(job.join("shop")).unwrap();
    let build = |version: &str| {
        let archive = tarball(
            &job,
            "built",
            &[("bin/launch", &format!("echo {version} > \"$POD_HOME/{version}\"; exec sleep 600"))],
        );
        for name in ["shop.tar.gz".to_owned(), format!("shop/{version}.tar.gz")] {
            std::fs::copy(&archive, job.join(&name)).unwrap();
        }
    };
    build("first");
    let manifest = hoist_pod(&files.url("shop/first.tar.gz")).with(json!({"id": "shop"}));
    let shop = json!({"manifest": manifest, "node_selector": "*", "replicas": 1, "rollout": {"min_healthy_time": "0s"}});
    server.put("/v1/deployments/shop", shop).await.expect(201);

    let of_github = json!({
        "aud": server.url(), "sub": "repo:acme/shop:ref:refs/heads/main", "repository": "acme/shop",
        "repository_owner_id": "1234", "ref": "refs/heads/main", "event_name": "push",
    });
    github.answer("/id-token", 200, json!({"value": github.id_token(of_github)}));
    let of_gitlab = json!({
        "aud": server.url(), "sub": "project_path:acme/shop:ref_type:branch:ref:main", "project_id": "5678",
        "ref": "main", "ref_type": "branch", "ref_protected": "true",
    });
    let [on_github, on_gitlab]: [Value; 2] =
        [GITHUB, GITLAB].map(|yaml| serde_saphyr::from_str(yaml).unwrap());
    let lines = on_gitlab["release"]["script"].as_array().unwrap().iter().map(text);
    let scripts =
        [text(&on_github["jobs"]["release"]["steps"][3]["run"]).to_owned(), Vec::from_iter(lines).join("\n")];
    for (script, (commit, actor)) in
        scripts.iter().zip([("aaaa", "github/repo:acme/shop"), ("bbbb", "gitlab/project_path:acme/shop")])
    {
        build(commit);
        let mut bash = job.command("bash");
        bash.args(["-eo", "pipefail", "-c", script]).env("RUNNER_TEMP", job.path()).envs([
            ("ROLLFARM_SERVER", server.url()),
            ("BUILDS", &builds),
            ("ACTIONS_ID_TOKEN_REQUEST_URL", &format!("{}/id-token?api-version=2.0", github.url)),
            ("ID_TOKEN", &gitlab.id_token(of_gitlab.clone())),
            ("GITHUB_SHA", commit),
            ("CI_COMMIT_SHA", commit),
            ("CI_COMMIT_SHORT_SHA", commit),
        ]);
        Ran::of(Process::spawn("the job", &mut bash, &job)).await.exits(0).says("Started release");
        agent.written("shop", commit).await;
        assert!(text(&server.list("/v1/deployments/shop/releases").await[0]["actor"]).starts_with(actor));
    }
}
