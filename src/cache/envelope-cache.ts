import { isDeepStrictEqual } from 'node:util';
import { ENVELOPES } from '../api/envelope.js';
import type { ObjectRef } from '../api/identity.js';
import type { KubeClient } from '../kube/client.js';
import type { Catalog } from '../model/catalog.js';
import { envelopeInfoOf, openEnvelope, type EnvelopeInfo } from '../model/envelope/envelope-info.js';
import { typeInputsOf } from '../model/envelope/manifest-types.js';
import { WrappedObjects, type Holder, type Wrapping } from '../model/envelope/wrapped-objects.js';
import { isSecret, type ObjectInfo } from '../model/object-info.js';
import { SetMap } from '../util/collections.js';
import { Cache, keyOfChange, type Change } from './cache.js';

/** The groups of the plain objects that `bindery wrap` wraps unasked, so that one of them may be a hub's first Envelope. */
const USUALLY_WRAPPED = new Set(['admissionregistration.k8s.io', 'apiextensions.k8s.io']);

interface Listeners {
  /** Who holds an object has changed. `before` and `after` are undefined where no Envelope does. */
  object(change: Change<ObjectInfo>, kind: string): void;
  /** `wrapped.types` has changed. */
  types(): void;
  /** Objects that were `frozen` because the list was awaited can be judged now. */
  listed(): void;
}

/** The hub's Envelopes, and the objects that they hold. */
export class EnvelopeCache extends Cache<EnvelopeInfo> {
  wrapped: WrappedObjects;
  /** Set once the hub is known to serve Envelopes and they are being listed. Until then there are none. */
  expected = false;
  /**
   * Matters only while they are `forbidden`. With the rights that earlier versions document, a deleted object must still
   * be removed. So the refusal holds that back only on a hub that shows signs of Envelopes.
   */
  mayBeInUse: () => boolean = () => true;
  /** Rises whenever a wrapped object changes. */
  version = 0;
  /** The names of the Envelopes, by `typeInputsOf`. Types are worked out again only when a key comes or goes. */
  private readonly namesByInputs = new SetMap<string, string>();
  private wasAwaited = false;

  constructor(
    client: KubeClient,
    private catalog: Catalog,
    /** `--restrict-to-namespace`. */
    readonly onlyNamespace: string | undefined,
    private readonly tell: Listeners,
  ) {
    super({ client, type: ENVELOPES, slim: envelopeInfoOf });
    this.wrapped = new WrappedObjects([], catalog, onlyNamespace);
    this.on('change', (change) => this.changed(change));
    this.on('health', (firstList) => {
      if (firstList) this.retype({ listed: true });
      if (!this.wasAwaited || this.state === 'listing') return;
      this.wasAwaited = false;
      tell.listed();
    });
  }

  /** `forbidden` means that they have never been listed, as with rights that are older than Envelopes. */
  get state(): 'known' | 'listing' | 'forbidden' {
    if (this.synced || !this.expected || this.failure?.status === 404) return 'known';
    return this.failure?.status === 403 ? 'forbidden' : 'listing';
  }

  /** Whether every policy depends on it, so that a failure of its list or watch is each policy's problem. */
  get isNeeded(): boolean {
    return this.synced ? this.items.size > 0 || this.failure?.status !== 404 : this.state === 'listing';
  }

  wrappingOf(ref: ObjectRef): Wrapping {
    const { state } = this;
    if (state === 'known') return this.wrapped.wrappingOf(ref);
    if (isSecret(ref)) return 'none';
    this.wasAwaited ||= state === 'listing';
    return state === 'listing' ? 'frozen' : this.whenForbidden(ref);
  }

  whenForbidden(ref: ObjectRef): Wrapping {
    return USUALLY_WRAPPED.has(ref.group) || this.mayBeInUse() ? 'possible' : 'none';
  }

  /** The hub serves other types, which may give a manifest another resource or scope. */
  setCatalog(catalog: Catalog): void {
    this.catalog = catalog;
    if (this.synced) this.rebuild({});
  }

  private changed(change: Change<EnvelopeInfo>): void {
    const name = keyOfChange(change);
    const [before, after] = [change.before, change.after].map((each) => (each?.terminating ? undefined : each));
    const [was, is] = [before && typeInputsOf(before), after && typeInputsOf(after)];
    const isOnly = (inputs: string | undefined): boolean => !!inputs && this.namesByInputs.get(inputs).size === 1;
    const wasLast = isOnly(was);
    if (was) this.namesByInputs.delete(was, name);
    if (is) this.namesByInputs.add(is, name);
    if (!this.synced) return;
    if (was !== is && (wasLast || isOnly(is))) this.retype(change);
    else this.announce(this.wrapped.put(name, after), change);
  }

  private retype(how: How): void {
    const { types } = this.wrapped;
    this.rebuild(how);
    if (!isDeepStrictEqual(types, this.wrapped.types)) this.tell.types();
  }

  private rebuild(how: How): void {
    const old = this.wrapped;
    const wrapped = (this.wrapped = new WrappedObjects(this.items.values(), this.catalog, this.onlyNamespace));
    const isSame = (a: readonly Holder[], b: readonly Holder[]): boolean =>
      a.length === b.length && a.every(({ object }, index) => object === b[index]?.object);
    const keys = new Set([...old.holders.keys(), ...wrapped.holders.keys()]);
    const changed = [...keys].filter((key) => !isSame(old.holdersOf(key), wrapped.holdersOf(key)));
    this.announce(new Map(changed.map((key) => [key, old.holdersOf(key)])), how);
  }

  private announce(earlier: ReadonlyMap<string, readonly Holder[]>, { whole, listed }: How): void {
    for (const [key, [was]] of earlier) {
      const [is] = this.wrapped.holdersOf(key);
      const [before, after] = [was?.object, is?.object];
      // A body is given only for an edit. After a move it may be older than the last one, which must not outrank it.
      const isEdit = after && before?.uid === after.uid && after.resourceVersion === whole?.metadata.resourceVersion;
      this.version += 1;
      const change = { before, after, whole: isEdit ? openEnvelope(whole, after) : undefined, listed };
      this.tell.object(change, (is ?? was)?.envelope.target.kind ?? '');
    }
  }
}

type How = Pick<Change<EnvelopeInfo>, 'whole' | 'listed'>;
