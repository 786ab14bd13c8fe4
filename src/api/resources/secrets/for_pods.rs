//! Giving an agent the values of one of its pods or runs. These are the only replies that hold a value.

use axum::response::Response;
use utoipa::openapi::HttpMethod;

use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::route::{Param, ParamType, Route};
use crate::api::framework::{reply, resource, verbs};
use crate::model::{Fleet, Kind, Pins, Pod, PodSecrets, Rc, Role, Secret, Serial};

const SERIAL: Param = Param {
    name: "serial",
    of_type: ParamType::Number,
    about: "The serial of the pod's present intent. Required.",
};

pub(in crate::api::resources) fn routes() -> Vec<Route> {
    let route = Route::new(HttpMethod::Get, verbs::object_path::<Pod>() + "/secrets", values)
        .named(Secret::COLLECTION, "get_pod_secrets", "Get the values that a pod is to run with")
        .about(
            "For agents. They are those that the pod's RC began with, so they never change for one serial.",
        )
        .for_role_alone(Role::Node)
        .params(&[SERIAL])
        .reply::<PodSecrets>(200, "The values.")
        .errors(&[Code::NotFound, Code::NoSecretKey, Code::SecretLost, Code::UnreadableRow]);
    vec![route]
}

async fn values(call: Call) -> Result<Response, ApiError> {
    let key = call.key::<Pod>()?;
    let serial = call
        .number(SERIAL.name)?
        .map(Serial)
        .ok_or_else(|| ApiError::invalid(SERIAL.name, "this is required"))?;
    call.sync().await?;
    let fleet = call.api.feed.view();
    let pod = resource::find::<Pod>(&fleet, &key)?;
    let (intent, rc) = pod.intent_with(serial).unzip();
    let rc = rc.flatten().map(|id| resource::lookup::<Rc>(&fleet, &id)).transpose()?.flatten();
    // After a restore an intent can come from the node's own report, so the RC must agree with it.
    let Some(rc) = rc.filter(|rc| intent.is_some_and(|intent| intent.sha == rc.status.manifest_sha)) else {
        return Err(ApiError::new(
            Code::NotFound,
            format!("The pod {key} has no intent with the serial {serial}."),
        ));
    };
    reply_with_values(&call, &fleet, &rc.memo.secrets)
}

pub(in crate::api::resources) fn reply_with_values(
    call: &Call,
    fleet: &Fleet,
    pins: &Pins,
) -> Result<Response, ApiError> {
    let mut secrets = PodSecrets::default();
    for (reference, id) in pins {
        let lost = || {
            let detail = format!("The value of {reference} was lost with the secret key. Set it again.");
            ApiError::new(Code::SecretLost, detail)
        };
        let value = fleet.secret_values.get(id).ok_or_else(lost)?;
        secrets.values.insert(reference.clone(), call.api.keyring.open(value)?);
    }
    reply::json(&secrets)
}
