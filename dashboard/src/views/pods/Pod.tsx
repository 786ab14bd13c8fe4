import type { ReactNode } from "react";
import { Link } from "wouter";

import type { Pod } from "../../api/types";
import { Watching } from "../../live/Watching";
import { useOwns } from "../../session/session";
import { Badge } from "../../ui/Badge";
import { Notice } from "../../ui/Notice";
import { Heading, Missing, Section } from "../../ui/Page";
import { ofPod } from "../../ui/standing";
import { short } from "../../ui/text";
import { Age, Chips, Facts, OwnerLink, Version } from "../../ui/values";
import { urls } from "../../urls";
import { Logs } from "./Logs";
import { usePodReleases } from "./releases";

function Owner({ owner }: { owner: NonNullable<Pod["owner"]> }): ReactNode {
  if (!owner.name) return <Link href={urls.rc(owner.id)}>RC {short(owner.id)}</Link>;
  return (
    <OwnerLink
      owner={{ kind: owner.kind === "daemon_set" ? "daemon_set" : "deployment", name: owner.name }}
    />
  );
}

function PodPage({ pod }: { pod: Pod }): ReactNode {
  const [{ intent, reality, status }, mayReadLogs] = [pod, useOwns(pod.app)];
  const { wanted, running } = usePodReleases([pod]);
  return (
    <>
      <Heading
        title={`${pod.app} on ${pod.node}`}
        parent={[urls.podsOf(pod.app), `Pods of ${pod.app}`]}
        badge={<Badge {...ofPod(pod)} />}
      />
      {status.reason && <Notice tone={ofPod(pod).tone}>{status.reason.message}</Notice>}
      <Section title="Pod">
        <Facts
          facts={{
            Node: <Link href={urls.node(pod.node)}>{pod.node}</Link>,
            Owner: pod.owner && <Owner owner={pod.owner} />,
            "Should run": intent ? <Version sha={intent.sha} release={wanted(pod)} /> : "nothing",
            Runs: reality ? (
              <span>
                <Version sha={reality.sha} release={running(pod)} /> {reality.state}, check {reality.health}
              </span>
            ) : (
              "not reported yet"
            ),
            Port: reality?.port,
            Restarts: reality?.restarts,
            "Became healthy": pod.healthy_since && <Age at={pod.healthy_since} />,
            "Its agent says": pod.healthy && reality?.message,
            Labels: Object.keys(pod.labels).length > 0 && <Chips labels={pod.labels} />,
          }}
        />
      </Section>
      <Section title="Output">
        {mayReadLogs ? (
          <Logs node={pod.node} app={pod.app} />
        ) : (
          <p className="muted">Your token may not read this app's logs.</p>
        )}
      </Section>
    </>
  );
}

export function PodView({ node, app }: { node: string; app: string }): ReactNode {
  return (
    <Watching scope={{ kinds: ["pod"], node, app }}>
      {({ pod: [pod] }) =>
        pod ? (
          <PodPage pod={pod} />
        ) : (
          <Missing what={`pod of ${app} on ${node}`} parent={[urls.podsOf(app), `Pods of ${app}`]} />
        )
      }
    </Watching>
  );
}
