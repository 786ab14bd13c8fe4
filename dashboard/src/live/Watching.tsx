import { createContext, type ReactNode, use, useEffect, useState } from "react";

import { useSession } from "../session/session";
import { Notice } from "../ui/Notice";
import { clockTime } from "../ui/time";
import { type Live, LOADING, type Scope, Stream } from "./stream";
import type { Snapshot } from "./tables";

export const ConnectionContext = createContext(0);

/** The number of the stream's present connection, or 0 while it is down and what is shown may be stale. */
export function useConnection(): number {
  return use(ConnectionContext);
}

function useStream(scope: Scope): Live {
  const { api } = useSession();
  const key = JSON.stringify(scope);
  const [newest, setNewest] = useState({ key, live: LOADING });
  useEffect(() => {
    const stream = new Stream(api, JSON.parse(key) as Scope, (live) => setNewest({ key, live }));
    return () => stream.close();
  }, [api, key]);
  return newest.key === key ? newest.live : LOADING;
}

export function Offline({ error, heardAt }: Pick<Live, "error" | "heardAt">): ReactNode {
  return (
    <div className="offline" role="alert">
      <strong>Not connected.</strong> {error?.message}{" "}
      {heardAt && `What you see is from ${clockTime(heardAt)} and may be wrong by now. `}
      Reconnecting…
    </div>
  );
}

/** Holds the tab's one stream. Each view has one of these, and asks for no more than it shows. */
export function Watching({
  scope,
  children,
}: {
  scope: Scope;
  children: (objects: Snapshot) => ReactNode;
}): ReactNode {
  const { state, isLoaded, objects, error, heardAt, connections } = useStream(scope);
  if (state === "refused")
    return (
      <Notice tone="bad" role="alert">
        {error?.message}
      </Notice>
    );
  return (
    <ConnectionContext value={state === "live" ? connections : 0}>
      {state === "down" && <Offline error={error} heardAt={isLoaded ? heardAt : undefined} />}
      {state === "loading" && !isLoaded && (
        <p className="loading" role="status">
          Loading…
        </p>
      )}
      {isLoaded && <div className={state === "live" ? "stack" : "stack stale"}>{children(objects)}</div>}
    </ConnectionContext>
  );
}
