// A member applies whichever work has the newest copy of an object. So that no other policy carries an edit past a
// staged policy's gates, its works hold a copy of the staged policy's entry, and nothing newer.
import { describe } from '../../api/identity.js';
import type { Hold } from '../../model/gates.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { recordOf } from '../../model/rollout/state.js';
import { deliveryKeys, type WakeKey } from '../../model/wake-keys.js';
import { sameManifestEntry } from '../../model/work/draft.js';
import { needsServerSideApply } from '../../model/work/encode.js';
import { markOf } from '../../model/work/names.js';
import { partsOf } from '../../model/work/packed.js';
import { entryIn, homeOf } from '../../model/work/packing.js';
import { patchedBy, renderedAt } from '../../model/work/patch-record.js';
import { decisionOf, decisionText } from '../../model/work/rollout-mark.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { EntryRequest } from '../../stages/pack/plan.js';
import { isWanted } from '../../stages/pack/release.js';
import { chooseWinner, type Contender } from '../../stages/render/precedence.js';
import type { TransportDependencies } from './dependencies.js';

type Deps = Pick<TransportDependencies, 'caches' | 'name' | 'settings'>;

const GATE = 'rollout';

export interface Yielded {
  /** What the work is to hold, or why it keeps what it has. */
  readonly result: ManifestEntry | Hold;
  /** Set while the cluster holds other content than this policy would send. */
  readonly conflict?: string | undefined;
  readonly wakeOn: readonly WakeKey[];
}

/** Undefined unless another staged policy has a part in the object on that cluster. */
export function yieldToStaged(deps: Deps, request: EntryRequest, own: ManifestEntry): Yielded | undefined {
  const { caches, name, settings } = deps;
  const { cluster, stored, selected } = request;
  const { ref } = own;
  const rivals = possibleRivals(deps, request, own);
  if (rivals.length === 0) return undefined;
  const wakeOn = deliveryKeys(ref, cluster);
  const worksByName = new Map<string, readonly Work[]>();
  const contenders: CompiledPolicy[] = [];
  for (const rival of rivals) {
    const works = caches.worksOf(rival.name, cluster, ref.key);
    if (works === 'unknown') return { result: { gate: GATE, state: 'checking', wakeOn }, wakeOn };
    worksByName.set(rival.name, works);
    const wants = isWanted(rival.unfrozen ?? rival, ref, cluster, caches);
    if (works.length > 0 || wants === 'yes' || wants === 'unknown') contenders.push(rival);
  }
  if (selected.staged) contenders.push(caches.policy(name));
  const copyOf = (policy: string): ManifestEntry | undefined => {
    const home = homeOf(ref.key, worksByName.get(policy) ?? [], settings);
    return policy === name ? stored : home && entryIn(home, ref.key);
  };
  const lead = leadOf(contenders, copyOf);
  if (lead === undefined || lead === name) return { result: own, wakeOn };

  const copy = copyOf(lead);
  // After a takeover this replica may know an earlier state of the other's works than was copied.
  const isLate = copy && stored && patchedBy(copy) === patchedBy(stored) && renderedAt(copy) < renderedAt(stored);
  // The parts of a large object are known only to the process that made them, so this policy must have made the same.
  const manifest = copy?.manifest.hash === own.manifest.hash ? own.manifest : copy?.manifest;
  const taken = copy && manifest && !isLate && partsOf(manifest) !== undefined ? { ...copy, manifest } : undefined;
  const source = taken ?? stored;
  const conflict =
    source?.manifest.hash === own.manifest.hash
      ? undefined
      : `Cluster ${cluster} gets ${describe(ref)} as the rollout of policy ${lead} has it, since that one is staged. ` +
        `See bindery rollout status ${lead}, or select the object in only one policy.`;
  const entry = source && copied(request, own, source, taken && lead);
  const isStored = entry && sameManifestEntry(entry, stored) && decisionOf(entry) === decisionOf(stored);
  if (entry && !(isStored && conflict !== undefined)) return { result: entry, conflict, wakeOn };
  const message = `${describe(ref)} waits for the rollout of policy ${lead}.`;
  return { result: { gate: GATE, state: 'waiting', message, wakeOn }, conflict, wakeOn };
}

/** The staged policies that may want the object on the cluster, or have it there. None on a hub with no staged policy. */
function possibleRivals(
  deps: Deps,
  { selected: { object }, cluster, stored }: EntryRequest,
  own: ManifestEntry,
): CompiledPolicy[] {
  const { caches, name } = deps;
  const { staged } = caches.policyIndex;
  if (staged.size === Number(staged.has(name))) return [];
  const placed = [...caches.policiesFor(object)].filter(
    (each) => caches.placementOf(each.unfrozen ?? each, cluster) !== 'no',
  );
  const carrying = caches.knownCarriers(object.key, cluster).map(({ binding }) => binding);
  // Its works may be on another replica, and it may no longer select the object that they hold.
  const by = patchedBy(stored);
  const copied = by === '' || by === markOf(name) ? [] : [...staged.keys()].filter((each) => markOf(each) === by);
  const unseen = stored?.manifest.hash === own.manifest.hash ? [] : unseenHolders(deps, object.key, cluster);
  const names = new Set([...placed.map((each) => each.name), ...carrying, ...copied, ...unseen]);
  return [...names].flatMap((each) => (each === name ? [] : (staged.get(each) ?? [])));
}

/**
 * The staged policies of other replicas that may have the object on the cluster. The very edit that is about to be sent
 * may have taken it out of them, so their revisions are asked, and not their clauses.
 */
function unseenHolders({ caches }: Deps, key: string, cluster: string): string[] {
  const mayHold = (policy: CompiledPolicy): boolean => {
    if (caches.works.knows(policy.name)) return false;
    const state = caches.rollouts.stateOf(policy);
    if (typeof state === 'string') return caches.placementOf(policy.unfrozen ?? policy, cluster) !== 'no';
    const target = recordOf(state.rollout, cluster);
    if (target === undefined) return false;
    const content = caches.revisions?.content(target.revision) ?? 'unknown';
    return content === 'unknown' || 'problem' in content || content.objects.has(key);
  };
  return caches.works.whole ? [] : [...caches.policyIndex.staged.values()].filter(mayHold).map(({ name }) => name);
}

function leadOf(
  policies: readonly CompiledPolicy[],
  copyOf: (name: string) => ManifestEntry | undefined,
): string | undefined {
  const [first, ...rest] = policies.map(({ name, priority }): Contender => ({ name, priority, isPlain: false }));
  const choice =
    first &&
    chooseWinner([first, ...rest], (tied) =>
      tied.flatMap(({ name }) => (copyOf(name) ? { binding: name, by: patchedBy(copyOf(name)) } : [])),
    );
  return typeof choice === 'object' ? choice.winner.name : undefined;
}

/** The source's content, with this policy's own say in how the member treats it. */
function copied(
  request: EntryRequest,
  own: ManifestEntry,
  source: ManifestEntry,
  lead: string | undefined,
): ManifestEntry {
  const { manifest, uid, resourceVersion } = source;
  // The copy of a policy that is not staged has a decision too, so that its record never passes for the hub's content.
  const hash = decisionText(request.selected.staged ? (decisionOf(own) ?? 0) : 0);
  const patch = { by: lead === undefined ? patchedBy(source) : markOf(lead), hash, reads: [], at: renderedAt(source) };
  const renderHash = { hash: '', reads: [], ...source.renderHash, patch };
  const serverSide = request.pulled && needsServerSideApply(own.ref, manifest);
  return { ...own, manifest, uid, resourceVersion, renderHash, serverSide };
}
