const FAILED_REQUEST = /^Cannot .*? on (https?:\/\/\S+): (.*)$/;
// Each of these has a fix of its own, so it is worth reporting even in the middle of an outage.
const NEEDS_A_FIX = /^(HTTP )?40[134]\b|certificate/i;

/**
 * Whether two failures, as worded, are one outage of one server. A server that is down is reset, refused, silent or a
 * gateway's 503 by turns. It compares messages, so that a replica can use the one that another has stored.
 */
export function isSameOutage(earlier: string, later: string): boolean {
  const serverOf = (message: string): string | undefined => {
    const [, server, cause = ''] = FAILED_REQUEST.exec(message) ?? [];
    return NEEDS_A_FIX.test(cause) ? undefined : server;
  };
  const server = serverOf(earlier);
  return earlier === later || (server !== undefined && server === serverOf(later));
}
