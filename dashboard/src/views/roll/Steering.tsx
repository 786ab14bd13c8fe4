import type { ReactNode } from "react";

import type { Roll } from "../../api/types";
import { useReleases } from "../../session/session";
import { Action } from "../../ui/Action";
import { isFinished } from "../../ui/standing";
import { count, plural } from "../../ui/text";
import { podsAt } from "./Stages";

/** The actions that the roll's phase and the caller's role allow. */
export function Steering({ roll }: { roll: Roll }): ReactNode {
  const { phase, stage, floor } = roll.status;
  if (!useReleases(roll.app) || isFinished(phase)) return null;
  const [params, name] = [{ path: { id: roll.id } }, roll.owner?.name ?? roll.app];
  const next = roll.stages?.[(stage ?? 0) + 1];
  return (
    <>
      {phase === "holding" && (
        <Action
          label="Promote"
          tone="primary"
          question={`Promote ${name} past this hold?`}
          call={(api) => api.POST("/v1/rolls/{id}/promote", { params, body: { stage } })}
        >
          <p>
            The new version goes on to{" "}
            {next ? plural(podsAt(next.replicas, roll), "pod") : `all ${plural(roll.replicas, "pod")}`}, with
            at least {count(floor)} available throughout.
          </p>
        </Action>
      )}
      {(phase === "running" || phase === "holding") && (
        <Action
          label="Pause"
          question={`Pause the roll of ${name}?`}
          call={(api) => api.POST("/v1/rolls/{id}/pause", { params })}
        >
          <p>
            No more pods are replaced, and the deadline stops. Both versions keep running, and repairs and
            drains go on.
          </p>
        </Action>
      )}
      {phase === "paused" && (
        <Action
          label="Resume"
          tone="primary"
          question={`Resume the roll of ${name}?`}
          call={(api) => api.POST("/v1/rolls/{id}/resume", { params })}
        >
          <p>Pods are replaced again. Past failures are forgiven, and the deadline starts afresh.</p>
        </Action>
      )}
      {phase !== "rolling_back" && roll.old_rc && (
        <Action
          label="Roll back"
          tone="danger"
          question={`Roll ${name} back?`}
          call={(api) => api.POST("/v1/rolls/{id}/rollback", { params })}
        >
          <p>
            The old version replaces {plural(roll.status.new.current, "new pod")}, without stages or delays.
            Pods that the roll has not touched keep running. This roll cannot be resumed afterwards.
          </p>
        </Action>
      )}
    </>
  );
}
