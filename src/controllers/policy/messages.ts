import type { Metadata } from '../../api/object.js';
import type { Touch } from '../../stages/select/selection.js';
import type { TransportReport } from '../transport/messages.js';

/** A policy actor's unread news. It is bounded by the number of objects, however many events there were. */
export interface PolicyNews {
  policy: boolean;
  touches: Map<string, Touch>;
  namespaces: Set<string>;
  clusters: Set<string>;
  binding?: { before: Metadata | undefined; after: Metadata | undefined };
  report?: TransportReport;
  /** The policy's record of what may be removed has changed. */
  leave?: boolean;
  /** The transport actor has restarted, and needs the whole decision. */
  resend: boolean;
}

export function noPolicyNews(): PolicyNews {
  return { policy: false, touches: new Map(), namespaces: new Set(), clusters: new Set(), resend: false };
}
