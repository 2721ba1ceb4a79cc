// What status the hub should hold, worked out with none of the product's code.
import type { Json } from '../support/api.js';
import { COPY, copyId, keyOf, type State } from './model.js';

/** A cluster, and its copy of an object. Only direct members have one, since no agent runs. */
export interface Holding {
  cluster: string;
  copy: Json;
}

/** What one policy asks of one object. */
export interface Ask {
  policy: Json;
  clusters: string[];
  singleton: boolean;
  multi: boolean;
  collectors: string[];
}

const READY = 'has(returned.status.readyReplicas) ? returned.status.readyReplicas : 0';
const readyOn = ({ copy }: Holding): number => copy?.status?.readyReplicas ?? 0;

interface Collector {
  spec: Json;
  /** What the spec means. */
  rows(object: Json, holdings: Holding[]): (string | number)[][];
}

/** The world's StatusCollectors. */
export const COLLECTORS: Record<string, Collector> = {
  each: {
    spec: {
      select: [
        { name: 'cluster', def: 'inventory.name' },
        { name: 'ready', def: READY },
        { name: 'generation', def: 'obj.metadata.generation' },
      ],
    },
    rows: ({ metadata }, holdings) => holdings.map((each) => [each.cluster, readyOn(each), metadata.generation]),
  },
  totals: {
    spec: {
      combinedFields: [
        { name: 'clusters', type: 'COUNT' },
        { name: 'ready', type: 'SUM', subject: READY },
      ],
    },
    rows: (_object, holdings) => [[holdings.length, holdings.reduce((sum, each) => sum + readyOn(each), 0)]],
  },
};

export const hasObserved = (copy: Json): boolean =>
  copy?.status?.observedGeneration !== undefined && copy.status.observedGeneration === copy.metadata.generation;

/** By object key. A policy that asks for nothing is left out. */
export function asksIn(state: State): Map<string, Ask[]> {
  const asks = new Map<string, Ask[]>();
  for (const { policy, objects, clusters } of state.selections()) {
    for (const object of objects) {
      const clauses = state.clausesFor(policy, object);
      const singleton = clauses.some((clause) => clause.wantSingletonReportedState);
      const multi = clauses.some((clause) => clause.wantMultiWECReportedState);
      const collectors = [...new Set<string>(clauses.flatMap((clause) => clause.statusCollectors ?? []))].sort();
      if (!singleton && !multi && collectors.length === 0) continue;
      asks.set(keyOf(object), [...(asks.get(keyOf(object)) ?? []), { policy, clusters, singleton, multi, collectors }]);
    }
  }
  return asks;
}

export function qualifiedBy(asks: Ask[]): string[] {
  return [...new Set(asks.flatMap(({ singleton, multi, clusters }) => (singleton || multi ? clusters : [])))];
}

export function holdingsOf(state: State, object: Json, clusters: string[]): Holding[] {
  return clusters.toSorted().map((cluster) => ({ cluster, copy: state.get(COPY, copyId(cluster, keyOf(object))) }));
}

/** Of the fields that the run writes, without `observedGeneration`. A condition has its type and status alone. */
export function aggregateOf(holdings: Holding[]): Json {
  const statuses = holdings.map(({ copy }) => copy?.status ?? {});
  const counts = (field: string): number[] => statuses.map((status) => status[field] ?? 0);
  const votes = statuses.map(({ conditions }) => conditions?.[0].status);
  const available = votes.includes('False') ? 'False' : votes.every((vote) => vote === 'True') ? 'True' : 'Unknown';
  const fields = {
    replicas: Math.min(...counts('replicas')),
    readyReplicas: Math.min(...counts('readyReplicas')),
    unavailableReplicas: Math.max(...counts('unavailableReplicas')),
    conditions: votes.some(Boolean) && [{ type: 'Available', status: available }],
  };
  // The server leaves zeros out.
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value));
}

/** An entry of a CombinedStatus's `results`. */
export function resultOf(name: string, object: Json, holdings: Holding[]): Json {
  const { spec, rows } = COLLECTORS[name]!;
  const cellOf = (value: string | number) =>
    typeof value === 'string' ? { type: 'String', string: value } : { type: 'Number', float: String(value) };
  const table = rows(object, holdings).map((row) => ({ columns: row.map(cellOf) }));
  const columnNames = (spec.select ?? spec.combinedFields).map((column: Json) => column.name);
  return { name, columnNames, ...(table.length > 0 && { rows: table }) };
}
