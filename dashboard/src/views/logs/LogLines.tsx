import { memo, type ReactNode, useLayoutEffect, useRef, useState } from "react";

import { plural, short } from "../../ui/text";
import { clockTime } from "../../ui/time";
import type { Line } from "./follower";

interface Look {
  showsSource: boolean;
  showsProgram: boolean;
  showsVersion: boolean;
  search: string;
}

function Marked({ text, search }: { text: string; search: string }): ReactNode {
  const start = search ? text.toLowerCase().indexOf(search) : -1;
  if (start < 0) return text;
  return (
    <>
      {text.slice(0, start)}
      <mark>{text.slice(start, start + search.length)}</mark>
      {text.slice(start + search.length)}
    </>
  );
}

const Row = memo(function Row({
  line,
  showsSource,
  showsProgram,
  showsVersion,
  search,
}: Look & { line: Line }): ReactNode {
  const origin = [
    clockTime(line.at),
    showsVersion && line.sha && short(line.sha),
    showsSource && line.source,
    showsProgram && line.program,
  ].filter(Boolean);
  return (
    <div className="line">
      <span className="muted">{origin.join(" ")} </span>
      <bdi>
        <Marked text={line.text} search={search} />
      </bdi>
    </div>
  );
});

interface Props extends Look {
  label: string;
  lines: readonly Line[];
  isShown: (line: Line) => boolean;
  /** The words for the version that a line starts. */
  nameVersion: (line: Line) => ReactNode;
  readOlder?: () => Promise<readonly Line[]>;
  empty: string;
}

/** Follows the end. Once the reader has scrolled up, the lines stand still until they come back down. */
export function LogLines({
  label,
  lines,
  isShown,
  nameVersion,
  readOlder,
  empty,
  ...look
}: Props): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const fromEnd = useRef(0);
  const [held, setHeld] = useState<readonly Line[]>();
  const present = held ?? lines;
  const shown = present.filter(isShown);
  useLayoutEffect(() => {
    const element = box.current!;
    element.scrollTop = element.scrollHeight - element.clientHeight - fromEnd.current;
  }, [present, shown.length]);

  const noteScroll = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement): void => {
    const distance = scrollHeight - scrollTop - clientHeight;
    fromEnd.current = distance < 8 ? 0 : distance;
    setHeld(distance < 8 ? undefined : present);
  };
  const newest = present.reduce((newest, { id }) => Math.max(newest, id), 0);
  const showOlder = (all: readonly Line[]): void => {
    const end = held?.at(-1);
    if (end) setHeld(all.slice(0, all.indexOf(end) + 1 || all.length));
  };
  const unseen = held ? lines.filter((line) => line.id > newest && !line.startOf && isShown(line)).length : 0;
  return (
    <div className="log">
      <div
        ref={box}
        className="block"
        tabIndex={0}
        role="group"
        aria-label={label}
        onScroll={(event) => noteScroll(event.currentTarget)}
      >
        {readOlder && <button onClick={() => void readOlder().then(showOlder)}>Older lines</button>}
        {shown.map((line) =>
          line.startOf ? (
            <div key={line.id} className="divider">
              {clockTime(line.at)} {nameVersion(line)} starts{look.showsSource && ` on ${line.source}`}
            </div>
          ) : (
            <Row key={line.id} line={line} {...look} />
          ),
        )}
        {shown.every((line) => line.startOf) && <div className="muted">{empty}</div>}
      </div>
      {held && (
        <button className="to-end" onClick={() => box.current!.scrollTo(0, box.current!.scrollHeight)}>
          {unseen > 0 ? `${plural(unseen, "new line")} below` : "Follow the end"}
        </button>
      )}
    </div>
  );
}
