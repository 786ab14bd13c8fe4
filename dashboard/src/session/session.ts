import { createContext, use } from "react";

import type { Api } from "../api/client";
import type { Info } from "../api/types";

export interface Session {
  api: Api;
  info: Info;
  /** Back to the form, because the server no longer takes the token. */
  expel: (why: string) => void;
  signOut: () => void;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return use(SessionContext)!;
}

export function useIsAdmin(): boolean {
  return useSession().info.caller.role === "admin";
}

/** Whether to offer this app's actions and logs. The server decides all the same. */
export function useOwns(app: string): boolean {
  const { role } = useSession().info.caller;
  return useReleases(app) && role !== "releaser";
}

/** Whether to offer what steers this app's releases. */
export function useReleases(app: string): boolean {
  const { role, apps = [] } = useSession().info.caller;
  return role === "admin" || apps.some((pattern) => matches(pattern, app));
}

function matches(pattern: string, app: string): boolean {
  const source = pattern.replaceAll(".", "\\.").replace(/\*+/g, ".*").replaceAll("?", ".");
  return new RegExp(`^${source}$`).test(app);
}
