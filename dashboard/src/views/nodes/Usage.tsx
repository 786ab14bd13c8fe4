import type { ReactNode } from "react";

import type { Node } from "../../api/types";
import { useRead } from "../../live/useRead";
import { Loaded, Section } from "../../ui/Page";
import { Table } from "../../ui/Table";
import { short } from "../../ui/text";
import { AppLink, Facts } from "../../ui/values";
import { amountInWords, amountOf, type Resource, Room } from "./room";

const EVERY_MS = 5000;

function Measured({ node }: { node: Node }): ReactNode {
  const { name } = node;
  const read = useRead(name, (api) => api.GET("/v1/nodes/{name}/usage", { params: { path: { name } } }), {
    everyMs: EVERY_MS,
  });
  return (
    <Loaded read={read}>
      {({ pods }) => {
        const total = (resource: Resource): ReactNode => (
          <Room
            node={node}
            resource={resource}
            taken={pods.reduce((sum, pod) => sum + amountOf(pod[resource]), 0)}
          />
        );
        const cell = (resource: Resource, pod: (typeof pods)[number]): ReactNode => (
          <span>
            {amountInWords(resource, amountOf(pod[resource]))}
            {pod.requests?.[resource] && (
              <span className="muted">
                {" "}
                of {amountInWords(resource, amountOf(pod.requests[resource]))} requested
              </span>
            )}
          </span>
        );
        return (
          <>
            <Facts facts={{ "CPU in use": total("cpu"), "Memory in use": total("memory") }} />
            <Table
              rows={pods.toSorted((one, other) => amountOf(other.memory) - amountOf(one.memory))}
              keyOf={(pod) => pod.run ?? pod.app}
              empty={null}
              columns={{
                App: ({ app, run }) => (
                  <span>
                    <AppLink app={app} /> {run && <span className="muted">run {short(run)}</span>}
                  </span>
                ),
                Cores: (pod) => cell("cpu", pod),
                Memory: (pod) => cell("memory", pod),
              }}
            />
          </>
        );
      }}
    </Loaded>
  );
}

/** What its pods ask for, and what its agent measures that they use. */
export function Usage({ node }: { node: Node }): ReactNode {
  const { name } = node;
  const read = useRead(name, (api) => api.GET("/v1/nodes/{name}", { params: { path: { name } } }), {
    everyMs: EVERY_MS,
  });
  const requested = (fresh: Node, resource: Resource): ReactNode => (
    <Room node={fresh} resource={resource} taken={amountOf(fresh.status.requested?.[resource])} />
  );
  return (
    <Section title="Capacity and use">
      {(node.capacity ?? node.status.capacity) ? (
        <Loaded read={read}>
          {(fresh) => (
            <Facts
              facts={{
                "CPU requested": requested(fresh, "cpu"),
                "Memory requested": requested(fresh, "memory"),
              }}
            />
          )}
        </Loaded>
      ) : (
        <p className="muted">Its capacity is not known, so it has no bound.</p>
      )}
      {node.status.state === "ready" && <Measured node={node} />}
    </Section>
  );
}
