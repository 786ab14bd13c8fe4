import { type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";

import type { Deployment, Release, Workload } from "../../api/types";
import { atVersion, routeOf } from "../../api/workloads";
import { Action, Dialog, Opener } from "../../ui/Action";
import { isFinished } from "../../ui/standing";
import { plural } from "../../ui/text";
import { noteOf, Version } from "../../ui/values";
import { urls } from "../../urls";

/** After an action that starts a release, its roll is what there is to see. */
function useFollow(): (workload: Workload) => void {
  const [, navigate] = useLocation();
  return (workload) => navigate(urls.roll(workload.status.roll));
}

function Scale({ deployment, onClose }: { deployment: Deployment; onClose: () => void }): ReactNode {
  const [seen] = useState(deployment);
  const before = seen.replicas ?? 0;
  const [text, setText] = useState(String(before));
  const replicas = Number(text);
  const change = replicas - before;
  return (
    <Dialog
      label="Scale"
      question={`Scale ${seen.name}`}
      tone={change < 0 ? "danger" : "primary"}
      onClose={onClose}
      call={(api) => api.PATCH("/v1/deployments/{name}", { params: atVersion(seen), body: { replicas } })}
    >
      <label className="field">
        Pods
        <input
          type="number"
          min={0}
          max={1_000_000}
          required
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
      </label>
      <p role="status">
        {(change === 0 || !text) && `It wants ${plural(before, "pod")} now.`}
        {change > 0 &&
          `This starts ${plural(change, "more pod")}, each on a free node that matches ${seen.node_selector}.`}
        {change < 0 &&
          text &&
          `This stops ${plural(-change, "pod")}${replicas === 0 ? ", and the app goes down" : ""}.`}
      </p>
    </Dialog>
  );
}

export function RollBackTo({
  workload,
  release,
  label,
}: {
  workload: Workload;
  release: Release;
  label: string;
}): ReactNode {
  return (
    <Action<Workload>
      label={label}
      tone="danger"
      question={`Roll ${workload.name} back to release ${release.number}?`}
      onDone={useFollow()}
      call={(api) =>
        api.POST(`${routeOf(workload.kind)}/rollback`, {
          params: atVersion(workload),
          body: { release: release.number },
        })
      }
    >
      <p>
        A new release takes it to <Version sha={release.sha} release={{ note: noteOf(release) }} /> on{" "}
        <code>{release.node_selector}</code>.{" "}
        {release.sha === workload.status.manifest_sha &&
          "That version is the one that is meant to run now, so its pods stay, and the manifest that failed is dropped. "}
        It keeps the floor, and does not wait for stages, delays or freezes.{" "}
        {!(release.seen_to_work ?? release.outcome === "succeeded") && (
          <strong>That release has not been seen to work.</strong>
        )}
      </p>
    </Action>
  );
}

export function Actions({
  workload,
  releases = [],
}: {
  workload: Workload;
  releases?: Release[];
}): ReactNode {
  const { kind, name, status } = workload;
  const follow = useFollow();
  const target = releases.find((release) => release.rollback_target);
  const hasFailed = isFinished(status.phase) && status.phase !== "succeeded";
  return (
    <>
      <Link className="button primary" href={`${urls.workload(workload)}/edit`}>
        Edit
      </Link>
      {workload.kind === "deployment" && (
        <Opener label="Scale">{(close) => <Scale deployment={workload} onClose={close} />}</Opener>
      )}
      {hasFailed && (
        <Action<Workload>
          label="Retry"
          question={`Try release ${status.release} of ${name} again?`}
          onDone={follow}
          call={(api) => api.POST(`${routeOf(kind)}/retry`, { params: atVersion(workload) })}
        >
          <p>The manifest that did not succeed is released again, unchanged.</p>
        </Action>
      )}
      <Action<Workload>
        label="Restart"
        tone="danger"
        question={`Restart every pod of ${name}?`}
        onDone={follow}
        call={(api) => api.POST(`${routeOf(kind)}/restart`, { params: atVersion(workload) })}
      >
        <p>
          A new release replaces {plural(status.current, "pod")} with the version that works now, under the
          usual floor. {hasFailed && "The manifest that did not succeed is not tried again."}
          {!isFinished(status.phase) && "It takes over from the release that is under way."}
        </p>
      </Action>
      {target && <RollBackTo workload={workload} release={target} label="Roll back" />}
    </>
  );
}
