// The rule for a suspended policy: once it says so, its Binding and works are not written.
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../support/api.js';
import {
  annotationOf,
  conditionOf,
  destinationsOf,
  editionOf,
  entriesOf,
  keyOf,
  manifestsOf,
  marksOf,
  policyOf,
  SUSPEND,
  type Change,
  type State,
  type Violation,
} from './model.js';

interface Suspension {
  since: number;
  /** The objects and clusters that the policy selected then. */
  selected: Set<string>;
  /** The UIDs of the Binding and works that were marked then, so that a removal may have been on its way. */
  marked: Set<string>;
  /** The ids of those whose contents have changed since. */
  written: Set<string>;
}

export class SuspensionReplay {
  /** By policy name. */
  private readonly suspensions = new Map<string, Suspension>();

  constructor(
    private readonly state: State,
    private readonly madeAt: ReadonlyMap<string, number>,
    private readonly violations: Violation[],
  ) {}

  /** Call it once the state has the change. */
  policyChanged({ id, object, revision }: Change) {
    if (annotationOf(object, SUSPEND) !== 'true') return void this.suspensions.delete(id);
    if (this.suspensions.has(id) || conditionOf(object, 'Suspended')?.status !== 'True') return;
    const { objects = [], clusters = [] } = this.state.selections().find(({ policy }) => policy === object) ?? {};
    const holders = [...this.state.all('Binding'), ...this.state.all('ManifestWork')];
    this.suspensions.set(id, {
      since: revision,
      selected: new Set([...objects.map(keyOf), ...clusters]),
      marked: new Set(holders.filter(marksOf).map(({ metadata }) => metadata.uid)),
      written: new Set(),
    });
  }

  /** Writes are conditional, so each holder may get one that was sent earlier, and that knows of nothing later. */
  holderChanged({ kind, id, object, revision }: Change, old: Json) {
    const policy = kind === 'Binding' ? id : policyOf(object ?? old);
    const suspension = this.suspensions.get(policy);
    if (suspension === undefined) return;
    const [before, after] = [this.contentsOf(kind, old), this.contentsOf(kind, object)];
    if (isDeepStrictEqual(before, after)) return;

    const { since, selected, marked, written } = suspension;
    const mayLose = (item: string) =>
      marked.has(old.metadata.uid) || !selected.has(item) || (kind !== 'Binding' && !selected.has(id.split('/')[0]!));
    const [problem] = [
      ...[...after].filter(([, version]) => version > since).map(([item]) => `it got a later version of ${item}`),
      ...[...before.keys()].filter((item) => !after.has(item) && !mayLose(item)).map((item) => `it lost ${item}`),
      ...(written.has(id) ? ['it was written a second time'] : []),
    ];
    written.add(id);
    if (problem === undefined) return;
    const text = `revision ${revision}, ${kind} ${id}: ${problem} after ${policy} was suspended at revision ${since}`;
    this.violations.push({ rule: 'suspended', text });
  }

  /** Each object with its version and, of a Binding, each destination. */
  private contentsOf(kind: string, holder: Json): Map<string, number> {
    return kind === 'Binding'
      ? new Map([...entriesOf(holder), ...destinationsOf(holder).map((cluster) => [cluster, 0] as const)])
      : new Map(manifestsOf(holder).map((copy) => [keyOf(copy), this.madeAt.get(editionOf(copy)) ?? 0]));
  }
}
