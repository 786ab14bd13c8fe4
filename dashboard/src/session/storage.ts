const KEY = "rollfarm-token";

/** A link's token is in its fragment, which no server is sent. It is taken out of the address and the history at once. */
export function tokenFromLink(): string | null {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", location.pathname + location.search);
  return token;
}

export function savedToken(): string | null {
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
}

export function saveToken(token: string, outlivesTab: boolean): void {
  (outlivesTab ? localStorage : sessionStorage).setItem(KEY, token);
}

/** Forgets this one, or else all. The device may keep another token than the tab. */
export function forgetToken(token?: string): void {
  for (const storage of [sessionStorage, localStorage])
    if (!token || storage.getItem(KEY) === token) storage.removeItem(KEY);
}
