// Lets what is read beside the stream follow this tab's own writes at once.

import { useSyncExternalStore } from "react";

const listeners = new Set<() => void>();
let writes = 0;

export function noteWrite(): void {
  writes += 1;
  listeners.forEach((listener) => listener());
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useWriteCount = (): number => useSyncExternalStore(subscribe, () => writes);
