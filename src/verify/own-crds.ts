import { typeKey } from '../api/identity.js';
import type { ResourceType } from '../api/object.js';
import { BINDINGS, CLUSTERS, CRDS, POLICIES } from '../api/well-known.js';
import type { CacheReader } from '../cache/caches.js';
import type { Reader } from '../cache/reader.js';
import { discover } from '../kube/discovery.js';
import { ApiError } from '../kube/errors.js';

/** A CRD that is in service, or `lost` if it is terminating or gone. The fields are "" if it may not be read. */
export type CrdState = { readonly uid: string; readonly createdAt: string } | 'lost';

async function readCrdState(reader: Reader, type: ResourceType): Promise<CrdState> {
  try {
    const crd = await reader.get(CRDS, { name: typeKey(type) }, { metadataOnly: true });
    if (crd === undefined || crd.metadata.deletionTimestamp !== undefined) return 'lost';
    return { uid: crd.metadata.uid, createdAt: crd.metadata.creationTimestamp ?? '' };
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 403)) throw error;
  }
  // Anybody may read discovery, where a terminating type has lost the verb "create".
  const served = (await discover(reader.client)).types.find((each) => typeKey(each) === typeKey(type));
  return served?.verbs.includes('create') ? { uid: '', createdAt: '' } : 'lost';
}

/** Whether objects of the type that existed at `since` went with an earlier CRD. Both times are in UTC. */
export function isLostSince(state: CrdState, since: string | undefined): boolean {
  return state === 'lost' || (since !== undefined && state.createdAt > since);
}

export function lostCrdMessage(type: ResourceType): string {
  return `CRD ${typeKey(type)} was deleted, so its objects did not go on purpose. Create them again once it is back.`;
}

/** The CRDs as they were read for one count of the deliveries that are about to be removed. */
export interface Incarnations {
  wasLost(type: ResourceType, since: string | undefined): boolean;
  /** Call once the removals that a lost CRD caused are held. From then on `vouchFor` accepts these CRDs. */
  accept(): void;
}

/**
 * The CRDs of policies, Bindings and clusters. Deleting one deletes all its objects, and installing it again makes it
 * look as if each had been deleted on purpose.
 */
export class OwnCrds {
  /** Called when a CRD is not the one that was last accepted. */
  onChange: () => void = () => undefined;
  private readonly counted = new Map<ResourceType, string>();
  private readonly lost = new Set<ResourceType>();

  constructor(
    private readonly wds: Reader,
    private readonly its: Reader,
    private readonly caches: CacheReader<'policies' | 'bindings' | 'clusters'>,
  ) {}

  /** Whether the CRD was lost when it was last read. */
  seemsLost(type: ResourceType): boolean {
    return this.lost.has(type);
  }

  async read(type: ResourceType): Promise<CrdState> {
    const state = await readCrdState(type === CLUSTERS ? this.its : this.wds, type);
    if (state === 'lost') this.lost.add(type);
    else this.lost.delete(type);
    return state;
  }

  /** Call after reading that an object of the type is gone or going. Rejects if it may have gone with its CRD. */
  async vouchFor(type: ResourceType): Promise<void> {
    const state = await this.read(type);
    const changed = this.counted.get(type) !== versionOf(state);
    if (changed) this.onChange();
    if (state === 'lost') throw new Error(lostCrdMessage(type));
    if (changed) throw new Error(`CRD ${typeKey(type)} may have been installed again; deliveries are being counted.`);
  }

  /** A CRD that cannot be read is left out, so `accept` does not accept it. */
  async readAll(): Promise<Incarnations> {
    const states = new Map<ResourceType, CrdState>();
    const replaced = new Set<ResourceType>();
    const { policies, bindings, clusters } = this.caches;
    const caches = [[POLICIES, policies] as const, [BINDINGS, bindings] as const, [CLUSTERS, clusters] as const];
    await Promise.allSettled(
      caches.map(async ([type, cache]) => {
        const state = await this.read(type);
        states.set(type, state);
        if (state === 'lost' || (this.counted.get(type) ?? state.uid) === state.uid) return;
        replaced.add(type);
        // A watch that is late would bring the deletions after this count, as if they were on purpose.
        cache.refresher?.relist();
      }),
    );
    return {
      wasLost: (type, since) => {
        const state = states.get(type);
        return replaced.has(type) || (state !== undefined && isLostSince(state, since));
      },
      accept: () => states.forEach((state, type) => this.counted.set(type, versionOf(state))),
    };
  }
}

function versionOf(state: CrdState): string {
  return state === 'lost' ? state : state.uid;
}
