//! Making this node known to the cluster.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::json;

use crate::client::{Client, Error};
use crate::model::{Claim, Labels, Node, NodeName, NodeSpec};

/// Touches only what the agent owns, so that a restart undoes no drain and no operator's label. An agent
/// whose claim is refused changes nothing.
pub async fn register(client: &Client, name: &NodeName, labels: &Labels, claim: &Claim) -> Result<(), Error> {
    let address = claim.address.map(|address| address.to_string());
    let node = match client.get::<Node>(name).await {
        Err(error) if error.status() == Some(404) => {
            let spec = NodeSpec { labels: labels.clone(), address: address.clone(), ..NodeSpec::default() };
            match client.create_node(name, &spec).await {
                Err(error) if error.status() == Some(412) => client.get::<Node>(name).await?,
                created => created?,
            }
        }
        found => found?,
    };
    match client.claim_node(name, claim).await {
        // A 0.1.0 server has no such route.
        Err(error) if error.status() == Some(404) => {}
        claimed => claimed?,
    }
    if node.spec.address == address && node.spec.labels.includes(labels) {
        return Ok(());
    }
    client.patch::<Node>(name, &json!({"address": address, "labels": labels})).await.map(drop)
}

pub fn is_node_taken(error: &Error) -> bool {
    error.problem().is_some_and(|problem| problem.code == "node_taken")
}

/// The address from which this host reaches its servers, IPv4 if there is one.
pub fn own_address(servers: &str) -> Result<IpAddr> {
    let urls = servers.split(',').filter_map(|url| Url::parse(url.trim()).ok());
    let mut peers: Vec<SocketAddr> =
        urls.flat_map(|url| url.socket_addrs(|| None).unwrap_or_default()).collect();
    peers.sort_by_key(SocketAddr::is_ipv6);
    let source_for = |peer: SocketAddr| {
        let any: IpAddr =
            if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        // Connecting a UDP socket picks a route and sends nothing.
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(peer).ok()?;
        Some(socket.local_addr().ok()?.ip())
    };
    peers.into_iter().find_map(source_for).context("cannot tell this host's address: give --address")
}
