// The rules for objects that Overrides patch. They hold each copy, in a work or on a member, to its cluster.
import type { Json } from '../support/api.js';
import { annotationOf, COPY, keyOf, manifestsOf, type Change, type State, type Violation } from './model.js';
import { editionIn, editionOfStamp, FOR_CLUSTER, FOR_ZONE, isPatched, STAMP } from './override-model.js';

export class OverrideReplay {
  /** By cluster, every zone that it has been in. A watch may lag by any amount. */
  private readonly zones = new Map<string, Set<string>>();
  /** By copy's id: the lowest that the newest edition in the cluster's works has been since the copy got its own. */
  private readonly floors = new Map<string, number>();

  constructor(
    private readonly state: State,
    private readonly violations: Violation[],
  ) {}

  /** Call it before the state has the change. */
  step({ kind, id, object, revision }: Change) {
    if (kind === 'ManagedCluster' && object)
      this.zones.set(id, (this.zones.get(id) ?? new Set<string>()).add(object.metadata.labels?.zone));
    if (kind !== COPY && kind !== 'ManifestWork') return;
    const cluster = id.split('/')[0]!;
    const old = this.state.get(kind, id);
    const report = (rule: Violation['rule'], text: string) =>
      this.violations.push({
        rule,
        text: `revision ${revision}, ${kind === COPY ? 'on member' : kind} ${id}: ${text}`,
      });
    const [before, after] = [old, object].map((each) => (kind === COPY ? [each] : manifestsOf(each)).filter(isPatched));
    if (before!.length + after!.length === 0) return;
    const works = this.state.works(cluster).filter((work) => work !== old);
    const held = [...works.flatMap(manifestsOf), ...(kind === COPY ? [] : after!)];
    const newest = (key: string) => Math.max(0, ...held.filter((copy) => keyOf(copy) === key).map(editionIn));

    for (const copy of after!) {
      const key = keyOf(copy);
      const [madeFor, zone] = [FOR_CLUSTER, FOR_ZONE].map((name) => annotationOf(copy, name));
      if (madeFor === undefined || zone === undefined) report('unpatched', `${key} lacks what its Overrides add`);
      else if (madeFor !== cluster || !this.zones.get(cluster)?.has(zone))
        report('misrendered', `${key} was made for ${madeFor} in zone ${zone}`);
      const [was, is] = [editionIn(before!.find((each) => keyOf(each) === key)), editionIn(copy)];
      const least = kind === COPY ? Math.min(was, this.floors.get(id) ?? 0) : was;
      if (is > 0 && is < least) report('went back', `${key} went from edition ${was} of its Override to ${is}`);
      if (kind === COPY && is !== was) this.floors.set(id, newest(key));
    }
    for (const key of kind === COPY ? [] : [...before!, ...after!].map(keyOf)) {
      const floor = this.floors.get(`${cluster}/${key}`);
      if (floor !== undefined) this.floors.set(`${cluster}/${key}`, Math.min(floor, newest(key)));
    }
  }
}

/** The copies at rest that are not from the present Overrides and the cluster's present zone. */
export function staleRenderings(state: State): string[] {
  const edition = editionOfStamp(state.get('Override', STAMP));
  const copies = [
    ...state
      .all('ManifestWork')
      .flatMap((work) => manifestsOf(work).map((copy) => [`${work.metadata.namespace}/${work.metadata.name}`, copy])),
    ...state.ids(COPY).flatMap((id) => (state.lateCopies.has(id) ? [] : [[id, state.get(COPY, id)]])),
  ] as [string, Json][];
  return copies.flatMap(([place, copy]) => {
    const zone = state.get('ManagedCluster', place.split('/')[0]!)?.metadata.labels?.zone;
    const [is, should] = [`${editionIn(copy)} for ${annotationOf(copy, FOR_ZONE)}`, `${edition} for ${zone}`];
    return isPatched(copy) && is !== should ? `${keyOf(copy)} in ${place} is edition ${is}, not ${should}` : [];
  });
}
