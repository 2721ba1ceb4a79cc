// The rules for what must come first or go last on a member: restores and add-ons.
import type { Json } from '../support/api.js';
import {
  ADDON_COPY,
  ADDON_WORK,
  addonCopyId,
  annotationOf,
  COPY,
  copyId,
  keyOf,
  manifestsOf,
  WAIT_FOR_RESTORE,
  type Change,
  type State,
  type Violation,
} from './model.js';

export class OrderReplay {
  /** By copy's id: the restores that have succeeded. */
  private readonly succeeded = new Set<string>();
  /** Each member with the UID of a hub's restore that it has been given. */
  private readonly given = new Set<string>();
  /** By key: the UID of the hub's latest restore of that name, which may since have been deleted. */
  private readonly restoreUids = new Map<string, string>();

  constructor(
    private readonly state: State,
    private readonly violations: Violation[],
  ) {}

  /** Call it before the state has the change. */
  step(change: Change) {
    const { kind, id, object, revision } = change;
    const cluster = id.split('/')[0]!;
    const old = this.state.get(kind, id);
    const report = (rule: Violation['rule'], text: string) =>
      this.violations.push({ rule, text: `revision ${revision}, ${kind} ${id}: ${text}` });
    const isNew = object !== undefined && old?.metadata.uid !== object.metadata.uid;

    if (kind === 'RestoreSession' && object) this.restoreUids.set(keyOf(object), object.metadata.uid);
    if (kind === COPY && object?.kind === 'RestoreSession') {
      const run = `${cluster} ${this.restoreUids.get(keyOf(object))}`;
      if (isNew && this.given.has(run)) report('ran twice', 'the member has had this restore before');
      this.given.add(run);
      if (object.status?.phase === 'Succeeded') this.succeeded.add(id);
    }

    const arrivals = kind === 'ManifestWork' ? manifestsOf(object) : kind === COPY && isNew ? [object] : [];
    for (const arrival of arrivals) {
      const restore = restoreAwaitedBy(arrival);
      if (restore !== undefined && !this.succeeded.has(copyId(cluster, restore)))
        report('too early', `${keyOf(arrival)} came before ${restore} had succeeded there`);
      const addon = addonOf(arrival);
      if (addon !== undefined && !this.state.get(ADDON_COPY, addonCopyId(cluster, addon)))
        report('too early', `${keyOf(arrival)} came before add-on ${addon} was there`);
    }

    if (kind === ADDON_COPY && old && (isNew || !object)) {
      for (const each of this.state.ids(COPY).filter((other) => other.startsWith(`${cluster}/`))) {
        const addon = addonOf(this.state.get(COPY, each));
        if (addon !== undefined && addonCopyId(cluster, addon) === id)
          report('add-on gone', `it was deleted while ${each} was on the member`);
      }
    }
  }
}

/** The run asks for an add-on only during a fault, so at rest nothing of one is left. */
export function leftOfAddons(state: State): string[] {
  return [ADDON_WORK, ADDON_COPY].flatMap((kind) => state.ids(kind).map((id) => `${kind} ${id} is left over`));
}

/** The key of the restore that an object waits for. */
function restoreAwaitedBy(object: Json): string | undefined {
  const [kind, name] = annotationOf(object, WAIT_FOR_RESTORE)?.split('/') ?? [];
  return kind && keyOf({ kind, metadata: { namespace: object.metadata.namespace, name } });
}

/** The run names each add-on after the type of Database that it serves. */
const addonOf = (object: Json): string | undefined => (object.kind === 'Database' ? object.spec.type : undefined);
