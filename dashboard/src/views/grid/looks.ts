// How a pod is drawn. Its shape is its version and its mark is its health, so neither needs colour.

import type { Pod } from "../../api/types";
import { healthOf, type PodHealth } from "../../ui/states";

export interface Style {
  gridId: string;
  newRc: string | null | undefined;
  /** What to call the two versions. */
  newName: string;
  oldName: string;
  isLive: boolean;
}

const SHAPES = ["new", "beside", "old"] as const;
const MARKS = ["healthy", "starting", "unhealthy", "failed", "stopping", "lost", "unknown"] as const;

export interface Look {
  shape: (typeof SHAPES)[number];
  mark: PodHealth | "unknown";
}

/** One object for each, so that looks can be compared and counted by identity. */
export const LOOKS: Look[] = SHAPES.flatMap((shape) => MARKS.map((mark) => ({ shape, mark })));

/** A new version that waits beside an old one is what there is to see, unless the old one is down. */
export function lookOf(pod: Pod, { newRc, isLive }: Style): Look {
  const waiting =
    pod.beside?.intent && pod.beside.owner?.id === newRc && (pod.healthy || !pod.intent)
      ? pod.beside
      : undefined;
  const shape = waiting ? "beside" : pod.owner?.id === newRc ? "new" : "old";
  const mark = isLive ? healthOf(waiting ?? pod) : "unknown";
  return LOOKS[SHAPES.indexOf(shape) * MARKS.length + MARKS.indexOf(mark)]!;
}

export const inWords = ({ shape, mark }: Look, { newName, oldName }: Style): string =>
  `${{ new: newName, beside: `${newName} beside`, old: oldName }[shape]}, ${mark}`;

export const classOf = ({ shape, mark }: Look): string => `cell ${shape} ${mark}`;
