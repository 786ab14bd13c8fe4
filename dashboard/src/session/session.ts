import { createContext, use } from "react";

import type { Api } from "../api/client";
import type { Info } from "../api/types";

export interface Session {
  api: Api;
  /** Its writes change nothing, and say what they would do. */
  dryRunApi: Api;
  /** For a write that may be sent again, as when its reply was lost. */
  apiWithKey: (idempotencyKey: string) => Api;
  /** Why a link's token was refused, if the sign-in from before it is in use. */
  refusedLink?: string;
  info: Info;
  signOut: () => void;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return use(SessionContext)!;
}

export function useIsAdmin(): boolean {
  return useSession().info.caller.role === "admin";
}

/** Tells whether to offer an app's actions and logs. The server decides all the same. */
export function useOwnership(): (app: string) => boolean {
  const { caller } = useSession().info;
  return (app) => isFor(caller, app) && caller.role !== "releaser";
}

export function useOwns(app: string): boolean {
  return useOwnership()(app);
}

/** Whether to offer what steers this app's releases. */
export function useMaySteer(app: string): boolean {
  return isFor(useSession().info.caller, app);
}

/** Whether there may be some app that the caller can create things for. */
export function useMayCreate(): boolean {
  return ["admin", "deployer"].includes(useSession().info.caller.role);
}

function isFor({ role, apps = [] }: Info["caller"], app: string): boolean {
  return role === "admin" || apps.some((pattern) => matches(pattern, app));
}

function matches(pattern: string, app: string): boolean {
  const source = pattern.replaceAll(".", "\\.").replace(/\*+/g, ".*").replaceAll("?", ".");
  return new RegExp(`^${source}$`).test(app);
}
