import type { ReactNode } from "react";

import type { Counts } from "../api/types";
import { useConnection } from "../live/Watching";
import { Icon } from "./Notice";
import type { State } from "./states";
import { count } from "./text";

/** While the stream is down it says what was last known, and has no tick. */
export function Badge({ tone, label }: State): ReactNode {
  const isLive = useConnection() > 0;
  return (
    <span className={`badge ${isLive ? tone : "idle"}`}>
      <Icon tone={isLive ? tone : "idle"} />
      {isLive ? label : `last seen: ${label}`}
    </span>
  );
}

export function HealthBar({ counts }: { counts: Pick<Counts, "healthy" | "desired"> }): ReactNode {
  const { healthy, desired } = counts;
  return (
    <Meter share={desired === 0 ? 0 : healthy / desired} look={healthy < desired ? "short" : "whole"}>
      {count(healthy)} of {count(desired)}
    </Meter>
  );
}

export function Meter({
  share,
  look,
  children,
}: {
  share: number;
  look: "whole" | "short" | "plain";
  children: ReactNode;
}): ReactNode {
  return (
    <span className="health">
      <span className={`bar ${look}`} aria-hidden="true">
        <span style={{ width: `${Math.min(share, 1) * 100}%` }} />
      </span>
      <span>{children}</span>
    </span>
  );
}
