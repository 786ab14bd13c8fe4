"""Leads Schemathesis to the objects that the test has made, and notes which operations ever succeed."""

import json
import os
from typing import Any

import schemathesis
from schemathesis import Case, HookContext, Response

# The parameters of a real object, by path or else by collection.
OBJECTS: dict[str, dict[str, Any]] = json.loads(os.environ["OBJECTS"])
# Bodies that the server accepts, by operation, where the document's example is not enough.
BODIES: dict[str, Any] = json.loads(os.environ["BODIES"])
STREAM = "text/event-stream"
CONDITIONS = {"If-Match", "If-None-Match", "Idempotency-Key", "Last-Event-ID"}
POD_SECRETS = "/v1/pods/{node}/{app}/secrets"
STEERING = ("/cancel", "/evict", "/rebalance")
WATCH_PARAMETERS = {"since", "coalesce", "Last-Event-ID"}
# A manifest makes hundreds of cases, and all routes share one reader of YAML. `put_deployment` tries it for these.
JSON_ONLY = {"create_rc", "create_roll", "plan_daemon_set", "plan_deployment", "put_daemon_set", "put_task"}


def object_under(path: str) -> dict[str, Any]:
    return OBJECTS.get(path) or OBJECTS.get(path.removeprefix("/v1/").split("/")[0], {})


@schemathesis.hook
def before_load_schema(_: HookContext, document: dict[str, Any]) -> None:
    # The document leaves objects open for later releases. This release must send no field that it omits.
    for schema in document["components"]["schemas"].values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)

    stream = document["paths"]["/v1/watch"]["get"]["responses"]["200"]["content"][STREAM]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for parameter in operation.get("parameters", []):
                is_of_object = parameter["in"] == "path" or parameter["name"] == "serial"
                if is_of_object and parameter["name"] in object_under(path):
                    parameter["example"] = object_under(path)[parameter["name"]]
                if parameter["name"] == "format":
                    parameter["schema"]["enum"] = ["prometheus"]
                # To keep generated clients simple, the document says this in words only.
                if parameter["name"] == "watch":
                    operation["responses"]["200"]["content"][STREAM] = stream
            if operation["operationId"] in JSON_ONLY:
                del operation["requestBody"]["content"]["application/yaml"]
            if body := BODIES.get(operation["operationId"]):
                operation["requestBody"]["content"]["application/json"]["example"] = body


def isolate(case: Case, subject: str) -> None:
    """Leaves out the optional parameters that a case is not about. A made-up one would mask the rest."""
    case.query = {name: value for name, value in case.query.items() if name in (subject, "timeout")}
    for name in CONDITIONS - {subject}:
        case.headers.pop(name, None)
    if subject in WATCH_PARAMETERS and case.path != "/v1/watch":
        case.query["watch"] = "true"


def would_replace_pod_with_secrets(case: Case) -> bool:
    """Schemathesis reuses the names that it has seen in replies, and that pod's serial must stay as it is."""
    pod, named = object_under(POD_SECRETS), case.path_parameters or {}
    if case.path.startswith("/v1/daemon-sets/") and not case.path.endswith("/plan"):
        return named.get("name") == pod["app"]
    return case.path.endswith("/restart") and named == {"node": pod["node"], "app": pod["app"]}


@schemathesis.hook
def before_call(_: HookContext, case: Case, kwargs: dict[str, Any]) -> None:
    if case.meta and case.meta.phase.name == "coverage" and case.meta.phase.data.parameter:
        isolate(case, case.meta.phase.data.parameter)
    # A roll from a made-up RC would be refused before its other fields are looked at.
    if case.path == "/v1/rolls" and isinstance(case.body, dict) and isinstance(case.body.get("old_rc"), str):
        case.body["old_rc"] = BODIES["create_roll"]["old_rc"]
        case.query = {**case.query, "dry_run": "true"}
    # The run whose secrets are asked for must stay pending.
    if case.path.endswith(("/start", "/report")) and case.path_parameters == OBJECTS.get("/v1/runs/{id}/secrets"):
        case.path_parameters = object_under(case.path)
    if case.path == POD_SECRETS and case.meta and case.meta.phase.name == "examples":
        pod = object_under(POD_SECRETS)
        case.path_parameters, case.query = {"node": pod["node"], "app": pod["app"]}, {"serial": pod["serial"]}
    if case.method != "GET" and would_replace_pod_with_secrets(case):
        case.query = {**case.query, "dry_run": "true"}
    # Later cases need the test's objects as they are. Any other object it may delete, and any other roll steer.
    is_steering = case.method == "POST" and (case.path.startswith("/v1/rolls/") or case.path.endswith(STEERING))
    is_final = case.method == "DELETE" or is_steering
    if is_final and case.path_parameters == object_under(case.path):
        case.query = {**case.query, "dry_run": "true"}


@schemathesis.hook
def after_call(_: HookContext, case: Case, response: Response) -> None:
    if case.method.upper() == case.operation.method.upper():
        with open("replies", "a") as replies:
            print(case.operation.definition.raw["operationId"], response.status_code, file=replies)
