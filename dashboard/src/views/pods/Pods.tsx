import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";

import type { Pod } from "../../api/types";
import { HEARTBEAT_ONLY } from "../../live/stream";
import { useRead } from "../../live/useRead";
import { Watching } from "../../live/Watching";
import { Badge } from "../../ui/Badge";
import { Filters, useFilters } from "../../ui/Filters";
import { Message } from "../../ui/Message";
import { Empty, Loaded, Page } from "../../ui/Page";
import { ofPod, urgency } from "../../ui/states";
import { Table } from "../../ui/Table";
import { byName } from "../../ui/text";
import { Version } from "../../ui/values";
import { urls } from "../../urls";
import { usePodReleases } from "./releases";

/** A fleet may have hundreds of thousands, so only one app's or one node's are streamed. */
const UNFILTERED = 500;

export function PodTable({ pods, empty }: { pods: readonly Pod[]; empty: ReactNode }): ReactNode {
  const { wanted } = usePodReleases(pods);
  const sorted = useMemo(
    () =>
      pods.toSorted(
        (one, other) =>
          urgency(ofPod(one)) - urgency(ofPod(other)) ||
          byName(one.node, other.node) ||
          byName(one.app, other.app),
      ),
    [pods],
  );
  return (
    <Table
      rows={sorted}
      keyOf={urls.pod}
      empty={empty}
      columns={{
        Pod: (pod) => (
          <Link href={urls.pod(pod)}>
            {pod.node}/{pod.app}
          </Link>
        ),
        State: (pod) => <Badge {...ofPod(pod)} />,
        Version: (pod) => (
          <>
            <Version sha={pod.intent?.sha ?? pod.reality?.sha} release={wanted(pod)} />
            {pod.beside?.intent && (
              <p className="muted">
                beside it: <Version sha={pod.beside.intent.sha} release={wanted({ ...pod, ...pod.beside })} />
              </p>
            )}
          </>
        ),
        Port: (pod) => pod.reality?.port,
        Restarts: (pod) => pod.reality?.restarts,
        Reason:
          pods.some((pod) => pod.status.reason) && ((pod) => <Message text={pod.status.reason?.message} />),
      }}
    />
  );
}

const NO_MATCH = <Empty title="No pod matches">Check the spelling of the filters, or clear them.</Empty>;

function FirstPods({ selector }: { selector?: string }): ReactNode {
  const read = useRead(
    `pods ${selector}`,
    (api) => api.GET("/v1/pods", { params: { query: { selector, limit: UNFILTERED } } }),
    { everyMs: 2000 },
  );
  const none = (
    <Empty title="No pods yet">
      They are made by deployments and daemon sets: <code>rollfarm apply -f web.yaml</code>.
    </Empty>
  );
  return (
    <Loaded read={read}>
      {({ items, next }) => (
        <>
          {next && (
            <p className="muted">
              These are the first {UNFILTERED}. Name an app or a node to see all of its pods.
            </p>
          )}
          <div className="card">
            <PodTable pods={items} empty={selector ? NO_MATCH : none} />
          </div>
        </>
      )}
    </Loaded>
  );
}

export function PodsView(): ReactNode {
  const filters = useFilters("app", "node", "selector");
  return (
    <Page title="Pods">
      <Filters fields={{ app: "web", node: "web-1", selector: "track=stable" }} />
      {(filters.app ?? filters.node) ? (
        <Watching scope={{ kinds: ["pod"], ...filters }}>
          {({ pod }) => (
            <div className="card">
              <PodTable pods={pod} empty={NO_MATCH} />
            </div>
          )}
        </Watching>
      ) : (
        <Watching scope={HEARTBEAT_ONLY}>{() => <FirstPods selector={filters.selector} />}</Watching>
      )}
    </Page>
  );
}
