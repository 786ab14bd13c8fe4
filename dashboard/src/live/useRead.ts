import { useEffect, useEffectEvent, useRef, useState } from "react";

import { type ApiError, asApiError, type Call, send } from "../api/client";
import { useSession } from "../session/session";
import { useConnection } from "./Watching";

const LEAST_GAP_MS = 1000;

export interface Read<T> {
  data?: T;
  error?: ApiError;
}

interface Options {
  /** It is read again when this changes, at most once a second, and the last answer stays meanwhile. */
  after?: unknown;
  /** For what no watch announces. */
  everyMs?: number;
}

/** Reads what the stream does not carry. `key` names what is read: another key forgets the last answer. */
export function useRead<T>(key: string, call: Call<T>, { after, everyMs }: Options = {}): Read<T> {
  const { api, expel } = useSession();
  const connection = useConnection();
  const [answer, setAnswer] = useState<Read<T> & { key: string }>({ key });
  const ask = useEffectEvent(() => send(api, call));
  const poke = useRef<() => void>(undefined);

  useEffect(() => {
    let [isOver, isBusy, isWanted] = [false, false, false];
    let timer: number | undefined;
    const read = async (): Promise<void> => {
      isWanted = isBusy;
      if (isBusy || isOver) return;
      isBusy = true;
      clearTimeout(timer);
      const outcome: Read<T> = await ask().then(
        (data) => ({ data }),
        (error) => ({ error: asApiError(error) }),
      );
      if (isOver) return;
      const mayMend = outcome.error?.isTransient ?? false;
      if (outcome.error?.status === 401) expel(outcome.error.message);
      setAnswer((last) => ({ key, data: mayMend && last.key === key ? last.data : undefined, ...outcome }));
      await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
      isBusy = false;
      const pause = isWanted || mayMend ? 0 : everyMs;
      if (pause !== undefined) timer = window.setTimeout(() => void read(), pause);
    };
    poke.current = () => void read();
    return () => {
      isOver = true;
      clearTimeout(timer);
    };
  }, [key, everyMs, expel]);
  useEffect(() => poke.current?.(), [key, everyMs, expel, after, connection]);

  return answer.key === key ? answer : {};
}
