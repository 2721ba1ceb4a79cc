// What a rollback or an undo takes out of the works, and yet leaves on the member.
import { typeKey } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import type { Destination } from '../../model/gates.js';
import { isData } from '../../model/left-data.js';
import { isWithdrawn } from '../../model/rollout/state.js';
import { holdsData } from '../../model/work/data.js';
import { entryIn } from '../../model/work/packing.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { isServiceAccount } from '../../stages/dependencies/resolve.js';
import { obtain } from '../../util/collections.js';
import { parseJson, type Fields } from '../../util/json.js';

/** A workload may be unable to start without one of these. */
const NEEDED_TYPES = ['configmaps', 'secrets', 'serviceaccounts', 'services'];

export class LeftInPlace {
  /** For one pass over a mailbox: what each object that stays needs, by its key. */
  private readonly needs = new WeakMap<Destination, Map<string, ManifestEntry[]>>();

  constructor(private readonly caches: Caches) {}

  has(entry: ManifestEntry, from: Destination): boolean {
    if (!this.isWithdrawn(entry, from)) return false;
    // Once its user has left the works, only its orphaning rule shows that an object is needed.
    if (this.staysItself(entry, from) || (entry.orphan && !entry.manifest.markedToKeep)) return true;
    return [...this.needsIn(from).values()].some((needed) => needed.some(({ ref }) => ref.key === entry.ref.key));
  }

  /** The withdrawn objects that must stay on the member because this one does. */
  neededBy(user: ManifestEntry, from: Destination): readonly ManifestEntry[] {
    return (this.isWithdrawn(user, from) && this.needsIn(from).get(user.ref.key)) || [];
  }

  private isWithdrawn({ ref }: ManifestEntry, { policy, cluster }: Destination): boolean {
    return isWithdrawn(this.caches, policy, ref.key, cluster);
  }

  private staysItself(entry: ManifestEntry, { policy, cluster }: Destination): boolean {
    const { key } = entry.ref;
    if (isData(entry, this.caches.profiles)) return true;
    if (!entry.inherited) return false;
    // The policy that it came from may still have it, and then decides what becomes of it.
    const others = this.caches.knownCarriers(key, cluster).filter(({ binding }) => binding !== policy.name);
    return others.every((work) => entryIn(work, key)?.inherited);
  }

  private needsIn(from: Destination): Map<string, ManifestEntry[]> {
    return obtain(this.needs, from, () => {
      const works = this.caches.works.inMailbox(from.policy.name, from.cluster);
      const withdrawn = works.flatMap(({ entries }) => entries).filter((each) => this.isWithdrawn(each, from));
      const candidates = withdrawn.filter(({ ref }) => NEEDED_TYPES.includes(typeKey(ref)));
      const users = withdrawn.filter(
        (each) =>
          !holdsData(each.ref) &&
          (isServiceAccount(each.ref) || !candidates.includes(each)) &&
          (each.manifest.markedToKeep || this.staysItself(each, from)),
      );
      const needsOf = (user: ManifestEntry): ManifestEntry[] => {
        const named = namedIn(user, candidates);
        // A ServiceAccount names its pull Secrets.
        return [...named, ...named.flatMap((each) => (isServiceAccount(each.ref) ? namedIn(each, candidates) : []))];
      };
      return new Map(users.map((user) => [user.ref.key, needsOf(user)]));
    });
  }
}

/** Nothing says where most custom resources name other objects, so any string that equals a name counts. */
function namedIn({ ref, manifest }: ManifestEntry, candidates: readonly ManifestEntry[]): ManifestEntry[] {
  const text = manifest.packed ? undefined : JSON.stringify({ ...(parseJson(manifest.text) as Fields), metadata: 0 });
  return candidates.filter(
    ({ ref: { key, namespace, name } }) =>
      key !== ref.key &&
      (namespace === ref.namespace || ref.namespace === '') &&
      (text?.includes(JSON.stringify(name)) ?? true),
  );
}
