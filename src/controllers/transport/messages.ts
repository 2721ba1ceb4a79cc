import type { Decision } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import type { Work } from '../../model/work/work.js';

export const ALL = '*';

/** A transport actor's unread news. */
export interface TransportNews {
  decision?: Decision;
  works: Map<string, { before: Work | undefined; after: Work | undefined }>;
  /** Clusters that have switched between direct and pull delivery. */
  switched?: Set<string>;
  /** Types whose removals have changed, or `ALL`. */
  transformed?: Set<string>;
  /** Clusters whose properties have changed, or `ALL`. */
  properties?: Set<string>;
}

export interface TransportReport {
  /** The last decision that is wholly in the mailboxes. */
  readonly settledSerial: number;
  readonly problems: readonly string[];
  /** The clusters that some of those problems are about. */
  readonly undelivered: readonly string[];
  /** It has something to remove, and removals are held. */
  readonly holding: boolean;
  /** The clusters where it keeps objects until another work has taken them over. */
  readonly handingOver: readonly string[];
  /** The clusters whose agents have yet to let go of the objects that are to stay. */
  readonly orphaning: readonly string[];
  /** How many works keep objects that `max-removals` has not let go. A change in it wakes the limiter. */
  readonly limited: number;
  /** What objects wait for, on their way to a cluster or from it. */
  readonly waits: readonly Wait[];
  /** No work of this Binding is left with an object to remove, and none is being written. */
  readonly empty: boolean;
}

export function noTransportNews(): TransportNews {
  return { works: new Map() };
}

export function addDecision(news: TransportNews, decision: Decision): void {
  const earlier = news.decision;
  if (earlier === undefined || decision.whole) {
    news.decision = decision;
    return;
  }
  for (const [key, entry] of decision.entries) earlier.entries.set(key, entry);
  news.decision = { ...decision, whole: earlier.whole, entries: earlier.entries };
}
