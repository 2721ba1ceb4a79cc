import type { Change } from '../../cache/cache.js';
import type { Decision } from '../../model/resolution.js';
import type { Work } from '../../model/work/work.js';

/** All that can happen to a transport actor. */
export type TransportMessage =
  | { readonly type: 'profilesChanged' }
  | { readonly type: 'decided'; readonly decision: Decision }
  | ({ readonly type: 'workChanged'; readonly key: string } & Pick<Change<Work>, 'before' | 'after'>)
  /** The cluster with this key has switched between direct and pull delivery. */
  | { readonly type: 'deliveryModeChanged'; readonly key: string }
  /** The key is a type, or `ALL`. */
  | { readonly type: 'transformsChanged'; readonly key: string }
  /** The key is a cluster, or `ALL`. */
  | { readonly type: 'propertiesChanged'; readonly key: string }
  /** Through Overrides, the object, or each if it is `ALL`, may be rendered differently for the cluster, or for any. */
  | {
      readonly type: 'renderingChanged';
      readonly key: string;
      readonly object: string;
      readonly cluster?: string | undefined;
    }
  /** The cluster with this key, or each if it is `ALL`, may have another revision to hold. */
  | { readonly type: 'targetChanged'; readonly key: string }
  /** The Binding has come or gone. Under `--max-num-wrapped=1` the works are named after its UID. */
  | { readonly type: 'bindingReplaced' };

export function mergeTransportMessages(earlier: TransportMessage, later: TransportMessage): TransportMessage {
  if (earlier.type === 'workChanged' && later.type === 'workChanged') return { ...later, before: earlier.before };
  if (earlier.type !== 'decided' || later.type !== 'decided' || later.decision.whole) return later;
  const { entries, whole } = earlier.decision;
  for (const [key, selected] of later.decision.entries) entries.set(key, selected);
  return { type: 'decided', decision: { ...later.decision, whole, entries } };
}
