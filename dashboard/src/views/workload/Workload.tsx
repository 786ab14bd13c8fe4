import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";

import type { Workload } from "../../api/types";
import { routeOf } from "../../api/workloads";
import type { Snapshot } from "../../live/tables";
import { useRead } from "../../live/useRead";
import { useOwns } from "../../session/session";
import { Badge, HealthBar } from "../../ui/Badge";
import { Notice } from "../../ui/Notice";
import { Heading, Loaded, Missing, Section } from "../../ui/Page";
import { isFinished, ofWorkload } from "../../ui/standing";
import { listed, words } from "../../ui/text";
import { Age, Chips, Facts, Version } from "../../ui/values";
import { urls } from "../../urls";
import { RecentEvents } from "../Events";
import { PodGrid } from "../roll/PodGrid";
import { Actions } from "./Actions";
import { Releases } from "./Releases";
import { type Address, OVERVIEW, WithWorkload } from "./WithWorkload";

function WorkloadPage({ workload, objects }: { workload: Workload; objects: Snapshot }): ReactNode {
  const { kind, name, status } = workload;
  const [app, standing] = [workload.manifest.id, ofWorkload(workload)];
  const isOwn = useOwns(app);
  const pods = useMemo(
    () =>
      objects.pod.filter(
        ({ owner }) => owner?.name === name && (owner.kind === "daemon_set") === (kind === "daemon_set"),
      ),
    [objects.pod, kind, name],
  );
  const releases = useRead(
    `${kind} ${name}`,
    (api) => api.GET(`${routeOf(kind)}/releases`, { params: { path: { name } } }),
    { after: `${status.release} ${status.phase} ${workload.note}` },
  );
  const rollLink = status.phase !== "succeeded" && (
    <Link href={urls.roll(status.roll)}>
      {isFinished(status.phase) ? "See what happened" : "Follow the roll"}
    </Link>
  );
  return (
    <>
      <Heading
        title={name}
        parent={OVERVIEW}
        badge={<Badge {...standing} />}
        actions={isOwn && <Actions workload={workload} releases={releases.data?.items} />}
      />
      {(status.reason ?? rollLink) && (
        <Notice tone={standing.tone}>
          {status.reason?.message} {rollLink}
        </Notice>
      )}
      <Section title={kind === "deployment" ? "Deployment" : "Daemon set"}>
        <Facts
          facts={{
            Healthy: <HealthBar counts={status} />,
            Version: <Version sha={status.manifest_sha} release={status.manifest_release} />,
            App: app !== name && app,
            Nodes: (
              <Link href={`/ui/nodes?selector=${encodeURIComponent(workload.node_selector)}`}>
                <code>{workload.node_selector}</code>
              </Link>
            ),
            "Skipped as lost": listed(status.skipped_nodes ?? []),
            Changed: <Age at={workload.updated_at} />,
            Labels: Object.keys(workload.labels ?? {}).length > 0 && <Chips labels={workload.labels} />,
          }}
        />
      </Section>
      <Section title="Pods" aside={<Link href={urls.podsOf(app)}>As a list</Link>}>
        <PodGrid
          pods={pods}
          nodes={objects.node}
          newRc={status.rc}
          versions={["current", "other"]}
          groupBy={workload.rollout?.domain ?? (workload.kind === "deployment" ? workload.spread_by : null)}
        />
      </Section>
      <Loaded read={releases}>{({ items }) => <Releases workload={workload} releases={items} />}</Loaded>
      <RecentEvents query={{ app }} arrived={objects.event} />
    </>
  );
}

export default function WorkloadView(address: Address): ReactNode {
  return (
    <WithWorkload {...address} also={["pod", "node", "event"]}>
      {(workload, objects) =>
        workload ? (
          <WorkloadPage workload={workload} objects={objects} />
        ) : (
          <Missing what={`${words(address.kind)} ${address.name}`} parent={OVERVIEW} />
        )
      }
    </WithWorkload>
  );
}
