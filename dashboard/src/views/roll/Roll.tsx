import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";

import type { Pod, Roll } from "../../api/types";
import type { Snapshot } from "../../live/tables";
import { useRead } from "../../live/useRead";
import { useConnection, Watching } from "../../live/Watching";
import { Badge } from "../../ui/Badge";
import { Notice } from "../../ui/Notice";
import { Heading, Loaded, Missing, Section } from "../../ui/Page";
import { isFinished, ofRoll } from "../../ui/standing";
import { count, short, words } from "../../ui/text";
import { countdown, roughly, useNow } from "../../ui/time";
import { Age, Facts, Version } from "../../ui/values";
import { urls } from "../../urls";
import { RecentEvents } from "../Events";
import { WithApp } from "../WithApp";
import { Chart } from "./Chart";
import { FailingPods } from "./FailingPods";
import { PodGrid } from "./PodGrid";
import { Stages } from "./Stages";
import { Steering } from "./Steering";

const ROLLS: [string, string] = ["/ui/rolls", "Rolls"];

function Figure({
  label,
  note,
  children,
}: {
  label: string;
  note: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <div className="card figure">
      <span className="muted">{label}</span>
      <span>{children}</span>
      <span className="muted">{note}</span>
    </div>
  );
}

function Deadline({ roll: { status, created_at, on_failure, old_rc } }: { roll: Roll }): ReactNode {
  const [now, isLive] = [useNow(), useConnection() > 0];
  if (status.finished_at) {
    const took = roughly(Math.max(Date.parse(status.finished_at) - Date.parse(created_at), 1000));
    return (
      <Figure
        label="Took"
        note={
          <>
            ended <Age at={status.finished_at} />
          </>
        }
      >
        <strong>{took}</strong>
      </Figure>
    );
  }
  const outcome =
    status.phase === "rolling_back"
      ? "fails"
      : on_failure === "pause"
        ? "pauses"
        : old_rc
          ? "rolls back"
          : "fails";
  if (!isLive)
    return (
      <Figure label="Deadline" note="not connected">
        <strong>Unknown</strong>
      </Figure>
    );
  return status.deadline ? (
    <Figure label="Deadline" note={`${outcome} if no progress`}>
      <strong role="timer">{countdown(Date.parse(status.deadline) - now)}</strong>
    </Figure>
  ) : (
    <Figure
      label="Deadline"
      note={`while it is ${status.phase === "running" ? "waiting" : words(status.phase)}`}
    >
      <strong>Stopped</strong>
    </Figure>
  );
}

function Why({ roll: { status } }: { roll: Roll }): ReactNode {
  const { failure, reason } = status;
  const isNews = reason && !(failure && reason.message.includes(failure.message));
  if (!failure && !reason) return null;
  return (
    <Notice tone={failure ? "bad" : ofRoll(status).tone}>
      {failure && (
        <p>
          <strong>{failure.code === "rollback_requested" ? "Turned back: " : "Why it failed: "}</strong>
          {failure.message}
        </p>
      )}
      {isNews && <p>{reason.message}</p>}
    </Notice>
  );
}

function Timeline({ roll }: { roll: Roll }): ReactNode {
  const { available, floor, phase } = roll.status;
  const after = [available, floor, phase, roll.status.new.healthy].join();
  const read = useRead(
    roll.id,
    (api) => api.GET("/v1/rolls/{id}/timeline", { params: { path: { id: roll.id } } }),
    { after },
  );
  return (
    <Section title="Available pods">
      <Loaded read={read}>{({ samples }) => <Chart roll={roll} samples={samples} />}</Loaded>
    </Section>
  );
}

function isOf({ owner, old_rc, new_rc }: Pick<Roll, "owner" | "old_rc" | "new_rc">, pod: Pod): boolean {
  if (!pod.owner) return false;
  if (!owner) return pod.owner.id === new_rc || pod.owner.id === old_rc;
  return pod.owner.name === owner.name && (pod.owner.kind === "daemon_set") === (owner.kind === "daemon_set");
}

function RollPage({ first, objects }: { first: Roll; objects: Snapshot }): ReactNode {
  const roll = objects.roll.find(({ id }) => id === first.id);
  const pods = useMemo(() => objects.pod.filter((pod) => isOf(first, pod)), [objects.pod, first]);
  if (!roll) return <Missing what={`roll ${short(first.id)}`} parent={ROLLS} />;
  const { status, owner } = roll;
  const [oldRc, newRc] = [roll.old_rc, roll.new_rc].map((id) => objects.rc.find((rc) => rc.id === id));
  const isOver = isFinished(status.phase);
  return (
    <>
      <Heading
        title={`Roll of ${owner?.name ?? roll.app}`}
        parent={owner ? [urls.workload(owner), owner.name] : ROLLS}
        badge={
          <span role="status">
            <Badge {...ofRoll(status)} />
          </span>
        }
        actions={<Steering roll={roll} />}
      />
      <Why roll={roll} />
      <div className="figures">
        <Figure
          label="New and healthy"
          note={newRc ? <Version sha={newRc.status.manifest_sha} release={newRc.release} /> : "at its end"}
        >
          <strong>{count(status.new.healthy)}</strong>
          <span className="muted"> of {count(roll.replicas)}</span>
        </Figure>
        <Figure
          label="Old"
          note={
            oldRc ? (
              <Version sha={oldRc.status.manifest_sha} release={oldRc.release} />
            ) : isOver ? (
              "at its end"
            ) : (
              "no earlier version"
            )
          }
        >
          <strong>{count(status.old.current)}</strong>
        </Figure>
        <Figure label="Available" note={`the floor is ${count(status.floor)}`}>
          <strong>{count(status.available)}</strong>
        </Figure>
        <Deadline roll={roll} />
      </div>
      <Stages roll={roll} />
      <FailingPods roll={roll} pods={pods} />
      <div className="split">
        <Section title={isOver ? "Pods now" : "Pods"}>
          <PodGrid
            pods={pods}
            nodes={objects.node}
            newRc={roll.new_rc}
            versions={["new", isOver ? "other" : "old"]}
            groupBy={roll.domain ?? newRc?.spread_by}
          />
        </Section>
        <Timeline roll={roll} />
      </div>
      <RecentEvents query={{ app: roll.app, name: roll.id }} arrived={objects.event} />
      <Section title="Settings">
        <Facts
          facts={{
            Id: <code>{roll.id}</code>,
            Version: roll.release && <Version release={roll.release} />,
            Started: <Age at={roll.created_at} />,
            From: oldRc && <Link href={urls.rc(oldRc.id)}>RC {short(oldRc.id)}</Link>,
            To: newRc && <Link href={urls.rc(newRc.id)}>RC {short(newRc.id)}</Link>,
            "Minimum replicas": roll.minimum_replicas,
            "Max surge": roll.max_surge,
            "Max in flight": roll.max_in_flight,
            "Min healthy time": roll.min_healthy_time,
            "Progress deadline": roll.progress_deadline,
            "Max failures": roll.max_failures,
            "On failure": roll.on_failure,
            Domain: roll.domain && `${roll.domain}${status.domain ? `, now ${status.domain}` : ""}`,
            Farm: status.farm,
          }}
        />
      </Section>
    </>
  );
}

export function RollView({ id }: { id: string }): ReactNode {
  return (
    <WithApp
      what={`roll ${short(id)}`}
      parent={ROLLS}
      call={(api) => api.GET("/v1/rolls/{id}", { params: { path: { id } } })}
    >
      {(first) => (
        <Watching scope={{ kinds: ["roll", "rc", "pod", "node", "event"], app: first.app, all_nodes: true }}>
          {(objects) => <RollPage first={first} objects={objects} />}
        </Watching>
      )}
    </WithApp>
  );
}
