//! Signing in through a browser, which comes back to a port on loopback with a code.

use std::collections::HashMap;
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::Router;
use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::cli::output::terminal::note;
use crate::client::Client;
use crate::model::{BrowserLoginRequest, LoginRequest, Name, Token};

const PATIENCE: Duration = Duration::from_secs(600);
const TIME_TO_SEND_THE_PAGE: Duration = Duration::from_secs(1);

type Parameters = HashMap<String, String>;

/// The program that opens a URL, if this host has a browser.
pub(super) fn opener() -> Option<OsString> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let of_desktop = if cfg!(target_os = "macos") {
        variable("SSH_CONNECTION").is_none().then_some("open")
    } else {
        variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).map(|_| "xdg-open")
    };
    variable("BROWSER").or(of_desktop.map(OsString::from))
}

pub(super) async fn log_in(
    client: &Client,
    provider: Name,
    port: u16,
    opener: Option<OsString>,
) -> anyhow::Result<Token> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
        .with_context(|| format!("cannot listen for the browser on port {port}: try --port or --device"))?;
    let redirect_uri = format!("http://localhost:{}/callback", listener.local_addr()?.port());
    let request = BrowserLoginRequest { provider, redirect_uri };
    let begun = client.begin_browser_login(&request).await?;

    let (arrive, mut arrivals) = mpsc::channel::<(Parameters, oneshot::Sender<String>)>(1);
    let state = begun.state;
    let callback = async move |Query(parameters): Query<Parameters>| {
        let (answer, outcome) = oneshot::channel();
        // Any page can send a browser here. Only the provider knows the state.
        if parameters.get("state") == Some(&state) {
            arrive.try_send((parameters, answer)).ok();
        } else {
            drop(answer);
        }
        let (status, text) = match outcome.await {
            Ok(text) => (StatusCode::OK, text),
            Err(_) => (StatusCode::BAD_REQUEST, "This is not the login that is under way.".to_owned()),
        };
        (status, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], text)
    };
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = axum::serve(listener, Router::new().route("/callback", get(callback)));
    let serving = tokio::spawn(
        serving.with_graceful_shutdown(async { stopped.await.unwrap_or_default() }).into_future(),
    );

    note(format_args!("Sign in at\n  {}", begun.url));
    // The address is printed anyway, so a browser that does not start is no error.
    if let Some(opener) = opener.filter(|_| begun.url.starts_with("http")) {
        Command::new(opener)
            .arg(&begun.url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok();
    }
    let arrival = tokio::time::timeout(PATIENCE, arrivals.recv()).await.ok().flatten();
    let (mut parameters, answer) = arrival.context("no browser came back within 10 minutes")?;
    let outcome = match parameters.remove("code") {
        Some(code) => {
            let request = LoginRequest {
                provider: Some(request.provider),
                code: Some(code),
                code_verifier: Some(begun.code_verifier),
                redirect_uri: Some(request.redirect_uri),
                ..LoginRequest::default()
            };
            client.log_in(&request).await.map_err(Into::into)
        }
        None => {
            let cause = parameters.get("error_description").or(parameters.get("error"));
            Err(anyhow!("{} refused: {}", request.provider, cause.map_or("it sent no code", String::as_str)))
        }
    };
    let page = match &outcome {
        Ok(token) => format!("Signed in to Rollfarm as {}. You can close this tab.", token.spec.name),
        Err(error) => format!("Not signed in: {error}"),
    };
    answer.send(page).ok();
    drop(stop);
    tokio::time::timeout(TIME_TO_SEND_THE_PAGE, serving).await.ok();
    outcome
}
