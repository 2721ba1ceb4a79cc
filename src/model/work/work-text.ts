import { apiVersionOf } from '../../api/identity.js';
import * as marks from '../../api/marks.js';
import { WORKS } from '../../api/well-known.js';
import { APPLY_OPTIONS, type ApplyOptions } from '../policy/options.js';
import { markOf } from '../../verify/removal-verifier.js';
import type { Stamp } from './stamp.js';
import { stampedMetadata } from './stamp.js';
import { shortName } from './names.js';
import { isApplied, type Slot, type Work } from './work.js';
import { recordsText, reportedText } from './work-records.js';

const CREATE_ONLY = { type: 'CreateOnly' };
const SERVER_SIDE = { type: 'ServerSideApply', serverSideApply: { force: true } };

/** What a work should hold next. */
export interface Draft {
  readonly name: string;
  /** The version that it was computed from; none for a new work. */
  readonly base: Work | undefined;
  readonly slots: Slot[];
  readonly removing: string[];
  readonly orphans: boolean;
  readonly applyOptions: ApplyOptions;
}

export interface Sender {
  readonly binding: string;
  readonly bindingGeneration: number;
  readonly wdsName: string;
  readonly hub: string;
  readonly stamp: Stamp;
}

export function sameSlot(a: Slot, b: Slot | undefined): boolean {
  return (
    a.manifest.hash === b?.manifest.hash &&
    a.recipe?.hash === b.recipe?.hash &&
    a.uid === b.uid &&
    strategyOf(a) === strategyOf(b) &&
    a.reported === b.reported &&
    a.orphan === b.orphan
  );
}

/** Versions are left out: an object whose status alone changed is no reason to write. */
export function matchesDraft(work: Work, draft: Draft): boolean {
  return (
    work.slots.length === draft.slots.length &&
    draft.slots.every((slot, index) => sameSlot(slot, work.slots[index])) &&
    work.orphans === draft.orphans &&
    APPLY_OPTIONS.every((key) => work.applyOptions[key] === draft.applyOptions[key]) &&
    work.removing.size === new Set(draft.removing).size &&
    draft.removing.every((mark) => work.removing.has(mark))
  );
}

/** The request body. */
export function workText(cluster: string, draft: Draft, sender: Sender, superseded?: string): string {
  const { name, base, slots, removing, orphans, applyOptions } = draft;
  const metadata = {
    ...stampedMetadata(base?.metadata, sender.stamp, {
      ...Object.fromEntries(APPLY_OPTIONS.map((key) => [key, applyOptions[key]])),
      [marks.BINDING_GENERATION]: String(sender.bindingGeneration),
      [marks.BINDING_NAME]: sender.binding,
      [marks.HUB]: sender.hub,
      [marks.NEW_RULES]: (base && newRulesIn(slots, base).join(',')) || undefined,
      [marks.OBJECTS]: recordsText(slots),
      [marks.ON_DELETE]: orphans ? 'orphan' : undefined,
      [marks.REPORT]: reportedText(slots),
      [marks.SUPERSEDED]: superseded,
      [marks.REMOVING]: removing.join(',') || undefined,
    }),
    name,
    namespace: cluster,
    labels: {
      ...base?.metadata.labels,
      [marks.BINDING_LABEL]: shortName(sender.binding),
      [marks.WDS_LABEL]: sender.wdsName,
    },
  };
  return withSpec({ apiVersion: apiVersionOf(WORKS), kind: WORKS.kind, metadata }, slots);
}

function newRulesIn(slots: readonly Slot[], base: Work): string[] {
  const owned = new Set(base.slots.flatMap(({ ref, orphan }) => (orphan ? [] : [ref.key])));
  return slots
    .filter(({ orphan }) => orphan)
    .map(({ ref }) => ref.key)
    .filter((key) => owned.has(key) || (base.newRules.has(markOf(key)) && !isApplied(base, key)))
    .map(markOf);
}

/** Manifests are spliced in as text, so they are neither parsed nor encoded again. */
export function withSpec(head: object, slots: readonly Slot[]): string {
  const { manifestConfigs, deleteOption } = settingsFor(slots);
  const spec = [`"workload":{"manifests":[${slots.map((slot) => slot.manifest.text).join(',')}]}`];
  if (manifestConfigs) spec.push(`"manifestConfigs":${JSON.stringify(manifestConfigs)}`);
  if (deleteOption) spec.push(`"deleteOption":${JSON.stringify(deleteOption)}`);
  return `${JSON.stringify(head).slice(0, -1)},"spec":{${spec.join(',')}}}`;
}

/** The fields of a work's spec that say how to treat its objects. Null, as in a merge patch, if there is nothing to say. */
export function settingsFor(slots: readonly Slot[]): { manifestConfigs: object[] | null; deleteOption: object | null } {
  const configs = slots.flatMap((slot) => {
    const updateStrategy = strategyOf(slot);
    return updateStrategy ? [{ resourceIdentifier: identifierOf(slot), updateStrategy }] : [];
  });
  const orphaningRules = slots.filter((slot) => slot.orphan).map(identifierOf);
  const deleteOption = { propagationPolicy: 'SelectivelyOrphan', selectivelyOrphans: { orphaningRules } };
  return {
    manifestConfigs: configs.length > 0 ? configs : null,
    deleteOption: orphaningRules.length > 0 ? deleteOption : null,
  };
}

function strategyOf({ createOnly, serverSide }: Slot): object | undefined {
  return createOnly ? CREATE_ONLY : serverSide ? SERVER_SIDE : undefined;
}

function identifierOf({ ref: { group, resource, namespace, name } }: Slot): object {
  return { group, resource, namespace, name };
}
