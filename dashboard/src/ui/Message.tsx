import type { ReactNode } from "react";

import { withoutTerminalCodes } from "./text";
import { dateTime } from "./time";

const COMMAND_OR_INSTANT = /(`[^`\n]+`|\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z)/;

/** A sentence of the server's. Its times are in UTC, and every other time on the page is local. */
export function Message({ text }: { text: string | null | undefined }): ReactNode {
  if (!text) return null;
  return withoutTerminalCodes(text)
    .split(COMMAND_OR_INSTANT)
    .map((part, index) => {
      if (index % 2 === 0) return part;
      if (part.startsWith("`")) return <code key={index}>{part.slice(1, -1)}</code>;
      return Number.isNaN(Date.parse(part)) ? part : <Instant key={index} at={part} />;
    });
}

export function Instant({ at }: { at: string }): ReactNode {
  return (
    <time dateTime={at} title={at}>
      {dateTime(Date.parse(at))}
    </time>
  );
}
