import type { ReactNode } from "react";
import { Link } from "wouter";

import { count } from "./text";

interface Props {
  label: string;
  value: ReactNode;
  of?: number;
  note?: ReactNode;
  href?: string;
  isAlarming?: boolean;
}

/** One large number. */
export function Figure({ label, value, of, note, href, isAlarming }: Props): ReactNode {
  const className = isAlarming ? "card figure bad" : "card figure";
  const content = (
    <>
      <span className="muted">{label}</span>
      <span>
        <strong>{typeof value === "number" ? count(value) : value}</strong>
        {of !== undefined && <span className="muted"> of {count(of)}</span>}
      </span>
      {note && <span className="note">{note}</span>}
    </>
  );
  return href ? (
    <Link className={className} href={href}>
      {content}
    </Link>
  ) : (
    <div className={className}>{content}</div>
  );
}
