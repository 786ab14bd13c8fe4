//! Signing in by a code that a person confirms on another device.

use std::time::Duration;

use anyhow::Context;

use crate::cli::output::terminal::note;
use crate::client::Client;
use crate::model::{DeviceLogin, LoginRequest, Name, Token};

/// The standard's answer to `slow_down`.
const SLOWER_BY: Duration = Duration::from_secs(5);
const LONGEST_WAIT_SECONDS: u64 = 3600;

pub(super) async fn log_in(client: &Client, provider: Name, codes: DeviceLogin) -> anyhow::Result<Token> {
    note(format_args!("On any device, open\n  {}\nand give the code {}.", codes.url, codes.user_code));
    let request = LoginRequest {
        provider: Some(provider),
        device_code: Some(codes.device_code),
        ..LoginRequest::default()
    };
    let mut pause = Duration::from_secs(codes.interval.clamp(1, 60));
    let asking = async {
        loop {
            tokio::time::sleep(pause).await;
            match client.log_in(&request).await {
                Err(error) if error.problem().is_some_and(|problem| problem.code == "login_pending") => {}
                Err(error) if error.status() == Some(429) => pause += SLOWER_BY,
                outcome => return outcome,
            }
        }
    };
    let outcome =
        tokio::time::timeout(Duration::from_secs(codes.expires_in.min(LONGEST_WAIT_SECONDS)), asking).await;
    Ok(outcome.ok().context("nobody confirmed the code in time")??)
}
