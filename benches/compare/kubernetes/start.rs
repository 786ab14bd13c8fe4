//! A Kubernetes control plane with no kubelets, and with its rate limits lifted.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::Kubernetes;
use crate::common::http::{Endpoint, Pool};
use crate::peer::Peer;

const TOKEN: &str = "only-for-this-benchmark";

/// One member, with fsync on. The short election time-out only speeds up the start.
const ETCD: &str = "--name bench --data-dir etcd --heartbeat-interval 10 --election-timeout 100
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
    --listen-peer-urls http://127.0.0.1:2380 --initial-advertise-peer-urls http://127.0.0.1:2380
    --initial-cluster bench=http://127.0.0.1:2380";

/// No fairness, in-flight limits or RBAC. Of the two admission plugins that are off, one would taint
/// each simulated node for good, and the other would add a volume to every pod.
const API_SERVER: &str = "--etcd-servers=http://127.0.0.1:2379 --profiling=false
    --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port=6443
    --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key
    --token-auth-file=tokens.csv --anonymous-auth=false --authorization-mode=AlwaysAllow
    --service-account-issuer=https://127.0.0.1:6443
    --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key
    --enable-priority-and-fairness=false --max-requests-inflight=0 --max-mutating-requests-inflight=0
    --disable-admission-plugins=TaintNodesByCondition,ServiceAccount";

const CLIENT: &str = "--kubeconfig=kubeconfig --bind-address=127.0.0.1 --secure-port=0 --profiling=false
    --kube-api-qps=5000 --kube-api-burst=10000 --leader-elect=false";

/// Without the node lifecycle controller, nodes stay ready with no heartbeats.
const CONTROLLERS: &str = "--controllers=*,-node-lifecycle-controller --concurrent-rc-syncs=50
    --concurrent-replicaset-syncs=50 --concurrent-deployment-syncs=50 --concurrent-daemonset-syncs=50
    --concurrent-gc-syncs=50";

impl Kubernetes {
    pub async fn start(programs: &Path, gogc: &str) -> Self {
        let (mut peer, environment) = (Peer::new(programs), [("GOGC", gogc)]);
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        peer.write("tls.crt", &identity.cert.pem());
        peer.write("tls.key", &identity.signing_key.serialize_pem());
        peer.write("tokens.csv", &format!("{TOKEN},bench,bench,system:masters\n"));
        let cluster = json!({"server": "https://127.0.0.1:6443", "certificate-authority": "tls.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": cluster}],
            "users": [{"name": "bench", "user": {"token": TOKEN}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        });
        peer.write("kubeconfig", &config.to_string());

        let mut roots = rustls::RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, which does not matter here")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let api = Pool::new(Endpoint {
            address: "127.0.0.1:6443".parse().unwrap(),
            authorization: format!("Bearer {TOKEN}"),
            tls: Some(Arc::new(tls).into()),
        });

        peer.launch("etcd", ETCD, &environment);
        peer.until_up(async || Ok(tokio::net::TcpStream::connect("127.0.0.1:2379").await?)).await;
        peer.launch("kube-apiserver", API_SERVER, &environment);
        peer.until_up(async || api.send("GET", "/readyz", "").await).await;
        peer.launch("kube-scheduler", CLIENT, &environment);
        peer.launch("kube-controller-manager", &format!("{CLIENT} {CONTROLLERS}"), &environment);
        Self { api, peer }
    }
}
