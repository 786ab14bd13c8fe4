import { routeOf } from "../../api/kinds";
import type { Pod, Rc, Release } from "../../api/types";
import { type Read, useRead } from "../../live/useRead";

type Owner = NonNullable<Rc["owner"]>;

/** The deployment or daemon set of a pod. */
export function ownerOf(pod: Pod): Owner | undefined {
  const { name, kind } = pod.owner ?? pod.beside?.owner ?? {};
  return name ? { kind: kind === "daemon_set" ? kind : "deployment", name } : undefined;
}

export function isPodOf({ kind, name }: Owner, pod: Pod): boolean {
  const owner = ownerOf(pod);
  return owner?.name === name && owner.kind === kind;
}

export const hasWorked = (release: Release): boolean =>
  release.seen_to_work ?? release.outcome === "succeeded";

/** Newest first. They are read again when `after` changes. With no owner there are none. */
export function useReleases(
  owner: Owner | null | undefined,
  after: unknown,
  everyMs?: number,
): Read<{ items: Release[] }> {
  return useRead<{ items: Release[] }>(
    `releases ${owner?.kind} ${owner?.name}`,
    async (api) =>
      owner
        ? api.GET(`${routeOf(owner.kind)}/releases`, { params: { path: { name: owner.name } } })
        : { data: { items: [] }, response: new Response() },
    { after, everyMs },
  );
}
