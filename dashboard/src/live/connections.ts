// Over HTTP/1.1, all of a server's tabs share six connections. Browsers use HTTP/2 only with TLS.

const [navigation] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];

export const HAS_FEW_CONNECTIONS = !/^h[23]/.test(navigation?.nextHopProtocol ?? "");

/** Only one window has the focus, so however many are open, they hold one connection between them. */
export const mayHoldConnection = (): boolean =>
  !document.hidden && (!HAS_FEW_CONNECTIONS || document.hasFocus());

export function whenVisible(): Promise<void> {
  return new Promise((resolve) => {
    if (document.hidden) document.addEventListener("visibilitychange", () => resolve(), { once: true });
    else resolve();
  });
}

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));
