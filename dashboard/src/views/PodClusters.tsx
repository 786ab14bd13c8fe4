import type { ReactNode } from "react";
import { Link } from "wouter";

import type { Pod, PodCluster } from "../api/types";
import { useRead } from "../live/useRead";
import { Watching } from "../live/Watching";
import { Badge } from "../ui/Badge";
import { Empty, Heading, Loaded, Missing, Page, Section } from "../ui/Page";
import { Table } from "../ui/Table";
import { byName, plural } from "../ui/text";
import { Age, Block, Facts, Version } from "../ui/values";
import { urls } from "../urls";
import { usePodReleases } from "./pods/releases";
import { WithApp } from "./WithApp";

const CLUSTERS: [string, string] = ["/ui/pod-clusters", "Pod clusters"];

export function PodClustersView(): ReactNode {
  return (
    <Page title="Pod clusters">
      <Watching scope={{ kinds: ["pod_cluster"] }}>
        {({ pod_cluster: clusters }) => (
          <div className="card">
            <Table
              rows={clusters.toSorted((one, other) => byName(one.name, other.name))}
              keyOf={(cluster) => cluster.name}
              empty={
                <Empty title="No pod clusters">
                  One tells load balancers which pods to use. Apply a file with{" "}
                  <code>{"{kind: pod_cluster, name: web, app: web}"}</code>.
                </Empty>
              }
              columns={{
                Name: (cluster) => <Link href={urls.podCluster(cluster.name)}>{cluster.name}</Link>,
                App: (cluster) => <Link href={urls.podsOf(cluster.app)}>{cluster.app}</Link>,
                Pods: (cluster) => <code>{cluster.pod_selector}</code>,
                Zone: (cluster) => cluster.availability_zone,
                Changed: (cluster) => <Age at={cluster.updated_at} />,
              }}
            />
          </div>
        )}
      </Watching>
    </Page>
  );
}

function ClusterPage({ cluster, pods }: { cluster: PodCluster; pods: readonly Pod[] }): ReactNode {
  const { name, app, annotations = {} } = cluster;
  const read = useRead(
    `${name} ${cluster.version}`,
    (api) => api.GET("/v1/pod-clusters/{name}/members", { params: { path: { name }, query: { all: true } } }),
    { after: pods },
  );
  const { running } = usePodReleases(pods);
  // The reply is an array only with `format=prometheus`.
  const members = Array.isArray(read.data) ? undefined : read.data;
  const serving = members?.items.filter((member) => member.healthy).length;
  return (
    <>
      <Heading
        title={name}
        parent={CLUSTERS}
        badge={
          serving !== undefined && (
            <Badge tone={serving > 0 ? "good" : "bad"} label={`served by ${plural(serving, "pod")}`} />
          )
        }
      />
      <Section title="Pod cluster">
        <Facts
          facts={{
            App: <Link href={urls.podsOf(app)}>{app}</Link>,
            Pods: <code>{cluster.pod_selector}</code>,
            Zone: cluster.availability_zone,
          }}
        />
        {Object.keys(annotations).length > 0 && (
          <div>
            <h3>Annotations</h3>
            <Block label="Annotations">{JSON.stringify(annotations, null, 2)}</Block>
          </div>
        )}
      </Section>
      <Section title="Members">
        <Loaded read={{ ...read, data: members }}>
          {({ items }) => (
            <Table
              rows={items}
              keyOf={(member) => member.node}
              empty={
                <Empty title="It chooses no pod">
                  Check that {app} has pods, and that their labels match <code>{cluster.pod_selector}</code>.
                </Empty>
              }
              columns={{
                Node: ({ node }) => <Link href={urls.pod({ node, app })}>{node}</Link>,
                State: ({ healthy }) => (
                  <Badge tone={healthy ? "good" : "idle"} label={healthy ? "serving" : "left out"} />
                ),
                Address: (member) => member.address,
                Port: (member) => member.port,
                Version: ({ node, sha }) => {
                  const pod = pods.find((pod) => pod.node === node);
                  return <Version sha={sha} release={pod && running(pod)} />;
                },
              }}
            />
          )}
        </Loaded>
      </Section>
    </>
  );
}

export function PodClusterView({ name }: { name: string }): ReactNode {
  const what = `pod cluster ${name}`;
  return (
    <WithApp
      what={what}
      parent={CLUSTERS}
      call={(api) => api.GET("/v1/pod-clusters/{name}", { params: { path: { name } } })}
    >
      {(first) => (
        <Watching scope={{ kinds: ["pod_cluster", "pod"], app: first.app }}>
          {({ pod_cluster, pod }) => {
            const cluster = pod_cluster.find((one) => one.name === first.name);
            return cluster ? (
              <ClusterPage cluster={cluster} pods={pod} />
            ) : (
              <Missing what={what} parent={CLUSTERS} />
            );
          }}
        </Watching>
      )}
    </WithApp>
  );
}
