//! One query of a metric source. Each error is a clause for a gate's status, which viewers read, so none has the source's URL.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderValue;
use serde::Deserialize;
use serde_json::Value;

use super::Farm;
use crate::http_client;
use crate::model::{Name, Number};

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// One number takes a few hundred bytes. More is a query that gives whole series.
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
const MAX_QUOTED_BYTES: usize = 200;

#[derive(Deserialize)]
struct Answer {
    error: Option<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Value,
}

pub(super) async fn ask(farm: Arc<Farm>, source: Name, query: String) -> Result<Number, String> {
    let request = request(&farm, &source)?.query(&[("query", query)]);
    let unreachable = |error: reqwest::Error| {
        let how = if error.is_timeout() { "did not answer within 10s" } else { "cannot be reached" };
        format!("the metric source {source} {how}")
    };
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let body = http_client::body_within(response, MAX_ANSWER_BYTES).await.map_err(unreachable)?;
    let body = body.ok_or("its query gives far more than one number: sum it up")?;
    match serde_json::from_slice(&body) {
        Ok(Answer { data: Some(data), .. }) if status.is_success() => number_in(&data),
        Ok(Answer { error: Some(error), .. }) => {
            let error = error.replace(char::is_control, " ");
            Err(format!(
                "the metric source {source} refused its query: {}",
                &error[..error.floor_char_boundary(MAX_QUOTED_BYTES)]
            ))
        }
        _ => Err(format!("the metric source {source} answered {status}, and not as Prometheus does")),
    }
}

fn request(farm: &Farm, name: &Name) -> Result<reqwest::RequestBuilder, String> {
    let fleet = farm.feed.view();
    let source = fleet.metric_sources.get(name).ok_or_else(|| format!("there is no metric source {name}"))?;
    let unusable = || format!("the metric source {name} cannot be used from this server");
    let url =
        format!("{}/api/v1/query", source.spec.url.trim_end_matches('/')).parse().map_err(|_| unusable())?;
    let client =
        http_client::for_url(&url, farm.settings.system_roots.as_deref()).timeout(TIME_TO_ANSWER).build();
    let mut request = client.map_err(|_| unusable())?.get(url);
    for (header, reference) in &source.spec.secret_headers {
        let bytes = farm.settings.keyring.open_present(&fleet, reference).ok().flatten();
        let value = bytes.and_then(|bytes| HeaderValue::from_bytes(bytes.expose().trim_ascii()).ok());
        let value = value.ok_or_else(|| {
            format!("the metric source {name} lacks a value for {header} that a header can hold")
        })?;
        request = request.header(header, value);
    }
    Ok(request)
}

fn number_in(Data { result_type, result }: &Data) -> Result<Number, String> {
    let text = match (result_type.as_str(), result.as_array().map_or(&[][..], Vec::as_slice)) {
        ("scalar", [_, value]) => value,
        ("vector", [series]) => &series["value"][1],
        ("vector", []) => {
            return Err(
                "its query gives no result. If that means none happened, add `or vector(0)`".to_owned()
            );
        }
        ("vector", several) => {
            return Err(format!("its query gives {} series, and not one: sum them up", several.len()));
        }
        _ => return Err("its query gives a range or a text, and not a number".to_owned()),
    };
    let number = text.as_str().and_then(|text| text.parse::<f64>().ok()).unwrap_or(f64::NAN);
    number.try_into().map_err(|_| format!("its query gives {number}, as a division by no requests does"))
}
