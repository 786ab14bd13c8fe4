//! The shas that running pods are known by.
//!
//! If a hash here no longer matches, the change would restart every pod of every user: never update one.
//! A new field gets a new manifest in [`PINNED`], and a line in [`DEFAULTS`].

use serde_json::{Value, json};

use super::Manifest;
use crate::model::upgrade::Part;
use crate::model::upgrade::shape::{self, Step};

const EVERY_FIELD_OF_0_1_0: &str = r#"
id: web
run_as: www-data
launchables:
  plain:
    launchable_type: exec
    command: [bin/serve, --port, "${PORT}"]
    env: {MODE: production, VERSION: 1.10, GREETING: "grüß \"dich\"\n"}
    restart_policy: never
    restart_timeout: 90s
    location: https://example.com/web-1.tar.gz?signature=abc
    sha256: 9F86D081884C7D659A2FEAA0C55AD015A3BF4F1B2B0B822CD15D6C15B0F00A08
    cgroup: {cpus: 1, memory: 1536MB}
    no_halt_on_update: true
    launchable_id: plain
  packed:
    launchable_type: hoist
    version: {id: "2", artifact_name: web, tags: {os: linux}}
    entry_points: [bin/worker, bin/launch]
config: {pool: {size: 4, share: 0.5}, hosts: [a, b], debug: false, unset: null}
status:
  port: auto
  path: health
  http: true
  localhost_only: true
  interval: 1500ms
  timeout: 2m
  failure_threshold: 3
  success_threshold: 2
shutdown_delay: 5s
resource_limits: {cgroup: {cpus: 2, memory: 4G}}
readonly: true
artifact_registry: https://registry.example.com
node_requirements: {disk: ssd}
min_health_percentage: 80
termination_grace_period: 30
"#;

/// A manifest has one kind of check, so the other two have manifests of their own.
const TCP_CHECK: &str = "{id: web, status: {port: 5432, tcp: true}}";
const COMMAND_CHECK: &str = "{id: web, status: {command: [redis-cli, ping]}}";
const OLDER_SPELLINGS: &str = "{id: web, status_port: 8080, status_http: true}";
/// 0.1.0 counts this as a setting, although it is what a pod gets without one.
const GRACE_PERIOD_OF_60: &str = "{id: web, termination_grace_period: 60}";

/// Sets only what is required, so that each default can be added to it.
const BARE: &str = r#"{
    "id": "web",
    "launchables": {
        "plain": {"launchable_type": "exec", "command": ["run"]},
        "packed": {"launchable_type": "hoist", "version": {"id": "2"}}
    }
}"#;

const NEW_IN_0_2_0: &str = "
id: web
launchables:
  worker: {launchable_type: exec, command: [celery], stop_signal: INT, stop_main_only: true}
";

const CHECK_OF_0_2_0: &str =
    "{id: web, status: {port: 80, headers: {Host: shop.example.com}, restart_after: 60s}}";

const SECRETS_OF_0_2_0: &str = r#"
id: shop
files: {nginx.conf: {text: "listen ${PORT};", fill_in: true}, tls/key.pem: {secret: shop-tls/key}}
launchables:
  app:
    launchable_type: hoist
    location: https://example.com/shop.tar.gz
    secret_env: {DATABASE_URL: shop-db/url}
    secret_headers: {Authorization: artifacts/token}
"#;

const CONTAINER_OF_0_2_0: &str = "
id: shop
launchables:
  app:
    launchable_type: container
    image: registry.example.com/shop:1.4.2
    args: [--quiet]
    container_port: 80
    volumes: {data: /var/lib/shop}
    registry_auth: registry/login
";

/// Each hash is the one that the first version to know the manifest's fields gave it.
const PINNED: [(&str, &str); 10] = [
    (CONTAINER_OF_0_2_0, "e4c36a58da1d2ad87e970cdd55e363fa220dbeef89cf64919ab38b97a9b4650c"),
    (EVERY_FIELD_OF_0_1_0, "d51d54c4c2682844dfdcbd793ba4392af1323122762acb828a49481027432abd"),
    (TCP_CHECK, "a3724239f46f8c7f565928311b329faaa4fa28d85495148f2b43cf67f4f4e0bc"),
    (COMMAND_CHECK, "4657a8f5b109971e5bbb1d950c9c3b20769d5f01d7f2eabb5e5c86914b7264bd"),
    (OLDER_SPELLINGS, "7ac1b415dcaed78622e22f5e746c4f2cac272d943abab8c41ae6abcea4a9ab71"),
    (GRACE_PERIOD_OF_60, "059798f6d5bf2768caff16e2c7ae574c09a0249fadca6c37f421f077688faa61"),
    (BARE, "b3b9ec64b574ad65580426dde4056e5bb12224e819b2dc20fcb4c6e6984ed71d"),
    (NEW_IN_0_2_0, "1eda033048c1a5ef3465548e0d91e15bb021d53c73cb79b4ae4ca5f06a5b468b"),
    (CHECK_OF_0_2_0, "ba032d87b244ece39b4b684ff60a10752dd6999e6aad08b782a745f7fda0d351"),
    (SECRETS_OF_0_2_0, "48fa43293365347b629ea3125d04e9a9e51d2147cd4a0877e18b1ebf7d3cc601"),
];

/// Each field that may be left out, as a path into [`BARE`], with its default in JSON.
const DEFAULTS: &[(&str, &str)] = &[
    ("run_as", r#""""#),
    ("config", "{}"),
    ("shutdown_delay", r#""0s""#),
    ("termination_grace_period", "0"),
    ("readonly", "false"),
    ("artifact_registry", "null"),
    ("node_requirements", "{}"),
    ("min_health_percentage", "0"),
    ("resource_limits", "{}"),
    ("resource_limits.cgroup", "{}"),
    ("resource_limits.cgroup.cpus", "0"),
    ("resource_limits.cgroup.memory", r#""0""#),
    ("status_port", "0"),
    ("status_http", "false"),
    ("status", "{}"),
    ("status.port", "0"),
    ("status.path", r#""/_status""#),
    ("status.http", "false"),
    ("status.headers", "{}"),
    ("status.restart_after", "null"),
    ("status.tcp", "false"),
    ("status.command", "[]"),
    ("status.localhost_only", "false"),
    ("status.interval", r#""1s""#),
    ("status.timeout", r#""3s""#),
    ("status.failure_threshold", "1"),
    ("status.success_threshold", "1"),
    ("files", "{}"),
    ("launchables.plain.secret_env", "{}"),
    ("launchables.plain.secret_headers", "{}"),
    ("launchables.plain.env", "{}"),
    ("launchables.plain.image", "null"),
    ("launchables.plain.args", "[]"),
    ("launchables.plain.container_port", "null"),
    ("launchables.plain.volumes", "{}"),
    ("launchables.plain.registry_auth", "null"),
    ("launchables.plain.restart_policy", r#""always""#),
    ("launchables.plain.restart_timeout", r#""60s""#),
    ("launchables.plain.stop_signal", r#""TERM""#),
    ("launchables.plain.stop_main_only", "false"),
    ("launchables.plain.location", r#""""#),
    ("launchables.plain.sha256", "null"),
    ("launchables.plain.version", "null"),
    ("launchables.plain.cgroup", "{}"),
    ("launchables.plain.cgroup.cpus", "0"),
    ("launchables.plain.cgroup.memory", r#""0""#),
    ("launchables.plain.no_halt_on_update", "false"),
    ("launchables.packed.command", "[]"),
    ("launchables.packed.entry_points", r#"["bin/launch"]"#),
    ("launchables.packed.version.artifact_name", "null"),
    ("launchables.packed.version.tags", "{}"),
];

fn sha(text: &str) -> String {
    Manifest::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error} in {text}")).sha().to_string()
}

/// The fields of the manifest's types that none of these manifests has, such as `launchables.*.env`.
fn fields_missing_from(manifests: &[Value]) -> Vec<String> {
    let mut missing = Vec::new();
    shape::walk::<Manifest>(&mut |part, path| {
        let is_absent = manifests.iter().all(|manifest| shape::values_at(manifest, path).is_empty());
        if matches!(part, Part::Field(..)) && is_absent {
            let steps = path.iter().map(|step| match step {
                Step::Field(name) => name.as_str(),
                Step::Each => "*",
            });
            missing.push(steps.collect::<Vec<_>>().join("."));
        }
        true
    });
    missing.sort();
    missing
}

fn bare_with(path: &str, json: &str) -> Value {
    let mut manifest: Value = serde_json::from_str(BARE).unwrap();
    let field = path.split('.').fold(&mut manifest, |value, step| &mut value[step]);
    *field = serde_json::from_str(json).unwrap();
    manifest
}

#[test]
fn pinned_manifests_keep_their_shas() {
    for (text, pinned) in PINNED {
        assert_eq!(sha(text), pinned, "{text}");
    }
}

#[test]
fn every_field_is_in_what_is_hashed_of_some_pinned_manifest() {
    let hashed = PINNED.map(|(text, _)| json!(Manifest::parse(text.as_bytes()).unwrap()));

    // These two are moved into `status` before hashing.
    assert_eq!(fields_missing_from(&hashed), ["status_http", "status_port"]);
}

#[test]
fn spelling_out_a_default_leaves_the_sha_unchanged() {
    let mut spelt_out = Vec::new();
    for (path, default) in DEFAULTS {
        let manifest = bare_with(path, default);
        assert_eq!(sha(&manifest.to_string()), sha(BARE), "{path}: {default}");
        spelt_out.push(manifest);
    }
    assert_eq!(sha("{id: web, launchables: {}}"), sha("{id: web}"));
    let file = r#"{"a": {"text": "", "fill_in": false, "secret": null}}"#;
    spelt_out.push(bare_with("files", file));
    assert_eq!(sha(&format!("{{id: web, files: {file}}}")), sha("{id: web, files: {a: {text: ''}}}"));
    assert_eq!(fields_missing_from(&spelt_out), [""; 0], "these have no line in DEFAULTS");
}
