// A cell for each pod. Its shape is its version and its mark is its health, so neither needs colour.
//
// The grid is one stop for the Tab key, and the arrow keys move within it. Cells are drawn in blocks,
// and a block whose pods are the same objects as before is left alone.

import { type KeyboardEvent, memo, type ReactNode, useId, useMemo, useState } from "react";
import { Link, useLocation } from "wouter";

import type { Node, Pod } from "../../api/types";
import { useConnection } from "../../live/Watching";
import { Badge } from "../../ui/Badge";
import { Empty } from "../../ui/Page";
import { healthOf, ofPod, type PodHealth } from "../../ui/standing";
import { count } from "../../ui/text";
import { Version } from "../../ui/values";
import { urls } from "../../urls";
import { usePodReleases } from "../pods/releases";
import { seat, zonesOf } from "./zones";

const BLOCK = 200;
/** The most pods for which a cell has room for its node's name, and for a mark. */
const [NAMED, MARKED] = [48, 600];
const HEALTHS: PodHealth[] = ["healthy", "starting", "unhealthy", "failed", "stopping", "lost"];

interface Look {
  gridId: string;
  newRc: string | null | undefined;
  /** What to call the two versions. */
  newName: string;
  oldName: string;
  isLive: boolean;
  isNamed: boolean;
}

type CellProps = Look & { pod: Pod; isChosen: boolean };

const Cell = memo(function Cell({
  pod,
  isChosen,
  gridId,
  newRc,
  newName,
  oldName,
  isLive,
  isNamed,
}: CellProps): ReactNode {
  const isNew = pod.owner?.id === newRc;
  const [version, health] = [isNew ? newName : oldName, isLive ? healthOf(pod) : "unknown"];
  const looks = `cell ${isNew ? "new" : "old"} ${health}`;
  return (
    <span
      id={`${gridId}${pod.node}`}
      role="option"
      aria-selected={isChosen}
      aria-label={isNamed ? undefined : `${pod.node}: ${version}, ${health}`}
      data-node={pod.node}
      className={isNamed ? "tile" : looks}
    >
      {isNamed && (
        <>
          <span className={looks} />
          <span>
            <strong>{pod.node}</strong>
            <span className="muted">
              {version}, {health}
            </span>
          </span>
        </>
      )}
    </span>
  );
});

type BlockProps = Look & { pods: Pod[]; chosen?: string };

function isSameBlock({ pods: before, ...was }: BlockProps, { pods, ...is }: BlockProps): boolean {
  const hasSameLook = (Object.keys(is) as (keyof typeof is)[]).every((key) => was[key] === is[key]);
  return hasSameLook && before.length === pods.length && pods.every((pod, index) => pod === before[index]);
}

const CellBlock = memo(function CellBlock({ pods, chosen, ...look }: BlockProps): ReactNode {
  return pods.map((pod) => <Cell key={pod.node} pod={pod} isChosen={pod.node === chosen} {...look} />);
}, isSameBlock);

function blocksOf(pods: Pod[]): Pod[][] {
  return Array.from({ length: Math.ceil(pods.length / BLOCK) }, (_, index) =>
    pods.slice(index * BLOCK, (index + 1) * BLOCK),
  );
}

function Legend({ pods, look }: { pods: readonly Pod[]; look: Look }): ReactNode {
  const tally = new Map<string, number>();
  for (const pod of pods) {
    const key = `${pod.owner?.id === look.newRc ? "new" : "old"} ${look.isLive ? healthOf(pod) : "unknown"}`;
    tally.set(key, (tally.get(key) ?? 0) + 1);
  }
  const keys = (["new", "old"] as const).flatMap((version) =>
    [...HEALTHS, "unknown"].map((health) => ({ version, health, pods: tally.get(`${version} ${health}`) })),
  );
  return (
    <ul className="legend" aria-label="Pods by version and health">
      {keys
        .filter((key) => key.pods)
        .map(({ version, health, pods }) => (
          <li key={version + health}>
            <span className={`cell ${version} ${health}`} /> {count(pods!)}{" "}
            {version === "new" ? look.newName : look.oldName}, {health}
          </li>
        ))}
    </ul>
  );
}

function Chosen({ pod }: { pod: Pod }): ReactNode {
  const { wanted } = usePodReleases([pod]);
  return (
    <p className="chosen">
      <Link href={urls.pod(pod)}>{pod.node}</Link> <Badge {...ofPod(pod)} />{" "}
      <Version sha={pod.intent?.sha ?? pod.reality?.sha} release={wanted(pod)} />{" "}
      <span className="muted">{pod.status.reason?.message}</span>
    </p>
  );
}

interface Props {
  pods: readonly Pod[];
  nodes: readonly Node[];
  newRc: string | null | undefined;
  versions: [string, string];
  groupBy: string | null | undefined;
}

export function PodGrid({ pods, nodes, newRc, versions: [newName, oldName], groupBy }: Props): ReactNode {
  const [gridId, isLive, [, navigate]] = [useId(), useConnection() > 0, useLocation()];
  const [chosenNode, choose] = useState<string>();
  const seating = useMemo(() => seat(nodes, groupBy), [nodes, groupBy]);
  const zones = useMemo(() => zonesOf(pods, seating), [pods, seating]);
  if (pods.length === 0)
    return <Empty title="No pods">Each gets a cell here once it is placed on a node.</Empty>;

  const look: Look = { gridId, newRc, newName, oldName, isLive, isNamed: pods.length <= NAMED };
  const chosen = pods.find((pod) => pod.node === chosenNode);
  const point = (target: EventTarget): void => {
    const node = (target as HTMLElement).closest<HTMLElement>("[data-node]")?.dataset.node;
    if (node) choose(node);
  };
  const steer = (event: KeyboardEvent): void => {
    if (event.key === "Enter" && chosen) return navigate(urls.pod(chosen));
    const order = zones.flatMap((zone) => zone.pods);
    const cell = chosen && document.getElementById(gridId + chosen.node);
    const across = cell ? getComputedStyle(cell.parentElement!).gridTemplateColumns.split(" ").length : 1;
    const step = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -across,
      ArrowDown: across,
      Home: -order.length,
      End: order.length,
    }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const next =
      order[Math.max(0, Math.min((chosen ? order.indexOf(chosen) : -1) + step, order.length - 1))]!;
    choose(next.node);
    document.getElementById(gridId + next.node)?.scrollIntoView({ block: "nearest" });
  };

  return (
    <div className="pod-grid">
      <Legend pods={pods} look={look} />
      <div
        className={`zones ${look.isNamed ? "named" : pods.length <= MARKED ? "marked" : "dense"}`}
        role="listbox"
        aria-label="Pods by zone"
        aria-activedescendant={chosen && gridId + chosen.node}
        tabIndex={0}
        onKeyDown={steer}
        onMouseMove={(event) => point(event.target)}
        onClick={(event) => point(event.target)}
        onDoubleClick={() => chosen && navigate(urls.pod(chosen))}
      >
        {zones.map(({ title, pods }) => (
          <div key={title} role="group" aria-label={title}>
            <div className="zone-title" aria-hidden="true">
              <strong>{title}</strong>{" "}
              <span className="muted">
                {count(pods.filter((pod) => pod.owner?.id === newRc).length)} of {count(pods.length)}{" "}
                {newName}
              </span>
            </div>
            <div className="cells">
              {blocksOf(pods).map((block, index) => (
                <CellBlock
                  key={index}
                  pods={block}
                  chosen={chosen && block.includes(chosen) ? chosen.node : undefined}
                  {...look}
                />
              ))}
            </div>
          </div>
        ))}
      </div>
      {chosen ? (
        <Chosen pod={chosen} />
      ) : (
        <p className="chosen muted">Point at a pod, or use the arrow keys, to see its state.</p>
      )}
    </div>
  );
}
