import { type ReactNode, useEffect, useState } from "react";

import { asApiError } from "../api/client";
import logo from "../logo.svg";
import { Notice } from "../ui/Notice";
import { leaveFor, providerNames } from "./providers";

interface Props {
  problem: string | undefined;
  onProblem: (problem: string) => void;
  onToken: (token: string, outlivesTab: boolean) => void;
}

export function SignInForm({ problem, onProblem, onToken }: Props): ReactNode {
  const [providers, setProviders] = useState<string[]>([]);
  const [outlivesTab, setOutlivesTab] = useState(false);
  useEffect(() => {
    providerNames().then(setProviders, (cause) => onProblem(asApiError(cause).message));
  }, [onProblem]);
  return (
    <main className="sign-in">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          onToken((new FormData(event.currentTarget).get("token") as string).trim(), outlivesTab);
        }}
      >
        <h1 className="brand">
          <img src={logo} alt="" /> Rollfarm
        </h1>
        {problem && (
          <Notice tone="bad" role="alert">
            {problem}
          </Notice>
        )}
        {providers.map((name) => (
          <button
            key={name}
            type="button"
            className="primary"
            onClick={() =>
              void leaveFor(name, outlivesTab).catch((cause) => onProblem(asApiError(cause).message))
            }
          >
            Sign in with {name}
          </button>
        ))}
        <label className="field">
          Token
          <input name="token" type="password" autoComplete="current-password" required autoFocus />
        </label>
        <label className="check">
          <input
            type="checkbox"
            checked={outlivesTab}
            onChange={(event) => setOutlivesTab(event.target.checked)}
          />{" "}
          Stay signed in on this device
        </label>
        <button className={providers.length > 0 ? undefined : "primary"}>Sign in</button>
        {providers.length === 0 && (
          <p className="muted">
            On the server's host, <code>rollfarm token</code> prints the admin token. An admin can make you
            one with <code>rollfarm token create NAME --role viewer</code>.
          </p>
        )}
      </form>
    </main>
  );
}
