//! A real registry, and images that are made of this machine's own programs.

use std::fs;
use std::process::Command;

use super::sandbox::next_number;
use super::{Api, ContainerHost, Podman, Process, Ran, Sandbox, eventually};

/// Copies its arguments to the same paths under `$0`, with the libraries that they need.
const COPY: &str = r#"
    set -e
    mkdir -p "$0/bin" "$0/etc" && mkdir -pm 1777 "$0/tmp"
    cp /bin/busybox "$0/bin" && for name in $(busybox --list); do [ -e "$0/bin/$name" ] || ln -s busybox "$0/bin/$name"; done
    printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n' > "$0/etc/passwd"
    printf 'root:x:0:\nnogroup:x:65534:\n' > "$0/etc/group"
    libraries=$(find -L /bin/busybox "$@" -type f \( -perm -100 -o -name '*.so' \) | xargs ldd 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u)
    for path in "$@" $libraries; do cp -RL --parents "$path" "$0"; done
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Plain HTTP, and no password.
    Open,
    /// TLS, and [`Registry::LOGIN`].
    Guarded,
}

pub struct Registry {
    pub process: Process,
    /// `127.0.0.1:PORT`
    pub address: String,
    /// Where images are built.
    pub builder: Podman,
    access: Access,
}

/// A folder with BusyBox, and with these files and folders of this machine.
pub async fn root_with(sandbox: &Sandbox, paths: &[&str]) -> String {
    let root = sandbox.join(&format!("root-{}", next_number()));
    succeeds(sandbox.command("sh").args(["-c", COPY, &root]).args(paths), sandbox).await;
    root
}

async fn succeeds(command: &mut Command, sandbox: &Sandbox) {
    Ran::of(Process::spawn("a step of the build", command, sandbox)).await.exits(0);
}

impl Registry {
    /// A password may have a colon.
    pub const LOGIN: &str = "shop:open: sesame";

    pub async fn start(access: Access) -> Self {
        let builder = Podman::new();
        let sandbox = &builder.sandbox;
        let mut config = super::json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": sandbox.join("registry")}},
            "http": {"addr": "127.0.0.1:0"},
            "log": {"accesslog": {"disabled": true}},
        });
        if access == Access::Guarded {
            let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            fs::write(sandbox.join("certificate"), identity.cert.pem()).unwrap();
            fs::write(sandbox.join("key"), identity.signing_key.serialize_pem()).unwrap();
            let (user, password) = Self::LOGIN.split_once(':').unwrap();
            succeeds(sandbox.command("htpasswd").args(["-Bbc", "logins", user, password]), sandbox).await;
            config["http"]["tls"] = super::json!({"certificate": "certificate", "key": "key"});
            config["auth"] = super::json!({"htpasswd": {"realm": "tests", "path": "logins"}});
        }
        fs::write(sandbox.join("registry.yml"), config.to_string()).unwrap();
        let process = Process::spawn(
            "the registry",
            sandbox.command("docker-registry").args(["serve", "registry.yml"]),
            sandbox,
        );
        let read_address = async || {
            Some(process.stderr().split_once("listening on ")?.1.split_once([',', '"'])?.0.to_owned())
        };
        let address = eventually("the registry listens", read_address).await;
        Self { process, address, builder, access }
    }

    /// Makes an image of a folder, with these lines of a Containerfile, and returns its reference.
    pub async fn publish(&self, name: &str, root: &str, lines: &[&str]) -> String {
        let reference = format!("{}/{name}", self.address);
        self.import(&reference, root, &Vec::from_iter(lines.iter().map(|line| format!("--change={line}"))))
            .await;
        self.push(&reference).await;
        reference
    }

    pub async fn import(&self, reference: &str, root: &str, options: &[String]) {
        let (sandbox, archive) = (&self.builder.sandbox, &format!("{root}.tar"));
        succeeds(sandbox.command("tar").args(["cf", archive, "-C", root, "."]), sandbox).await;
        succeeds(self.builder.command(&["import"]).args(options).args([archive, reference]), sandbox).await;
    }

    pub async fn push(&self, reference: &str) {
        self.builder.call(&["push", "--tls-verify=false", "--creds", Self::LOGIN, reference]).await;
    }

    /// An agent whose host trusts this registry, and has no login.
    pub async fn host(&self, server: &Api, node: &str, args: &[&str]) -> ContainerHost {
        let podman = Podman::new();
        if self.access == Access::Open {
            podman.allow_plain_http(&self.address);
        }
        let certificate = self.builder.sandbox.join("certificate");
        ContainerHost::start(server, node, podman, |agent| {
            _ = agent.args(args).env("SSL_CERT_FILE", certificate)
        })
        .await
    }
}
