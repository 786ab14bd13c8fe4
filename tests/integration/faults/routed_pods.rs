//! What a scripted node runs of the app behind the route: a real listener for each version, which ends as abruptly as a killed process.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::history::number;
use crate::support::*;

pub const ROUTED_APP: &str = "shop";
/// Longer than a node takes to hear of a stop, so that a stop without a drain would cut requests off.
const TIME_FOR_ANSWER: Duration = Duration::from_millis(300);

/// By serial.
#[derive(Default)]
pub struct RoutedPods(BTreeMap<u64, (Value, AbortOnDropHandle<()>)>);

impl RoutedPods {
    /// Starts and stops versions as an agent would, and returns the entries for its report.
    pub async fn follow(&mut self, pod: &Value, is_broken: impl Fn(&Value) -> bool) -> Vec<Value> {
        let intents =
            [&pod["intent"], &pod["beside"]["intent"]].into_iter().filter(|intent| !intent.is_null());
        let intents: BTreeMap<_, _> = intents.map(|intent| (number(&intent["serial"]), intent)).collect();
        if pod["draining"].is_null() {
            self.0.retain(|serial, _| intents.contains_key(serial));
        }
        for (serial, intent) in intents {
            if self.0.contains_key(&serial) || self.0.len() == 2 {
                continue;
            }
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let (state, health) =
                if is_broken(intent) { ("failed", "critical") } else { ("running", "passing") };
            let entry = FakeNode::answer(&json!({"app": ROUTED_APP, "intent": intent}), state, health);
            let entry = entry.with(json!({"port": listener.local_addr().unwrap().port()}));
            let status = if is_broken(intent) { 500 } else { 200 };
            self.0.insert(serial, (entry, AbortOnDropHandle::new(tokio::spawn(serve(listener, status)))));
        }
        self.0.values().map(|(entry, _)| entry.clone()).collect()
    }
}

async fn serve(listener: TcpListener, status: u16) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.try_join_next();
        connections.spawn(answer(BufReader::new(stream), status));
    }
}

async fn answer(mut stream: BufReader<TcpStream>, status: u16) -> std::io::Result<()> {
    while stream.read_line(&mut String::new()).await? > 2 {}
    tokio::time::sleep(TIME_FOR_ANSWER).await;
    stream
        .write_all(format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: 0\r\n\r\n").as_bytes())
        .await
}
