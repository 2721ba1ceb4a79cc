// What the inspection routes send. Server and browser both compile this file, so it imports nothing.

/** Says what an answer lacks. */
export interface Completeness {
  partial: boolean;
  unreachable: { replica: string; reason: string }[];
}

export interface ReplicaList extends Completeness {
  items: { id: string; shards: number; ownedShards: number[]; actors: number | null; reachable: boolean }[];
  unownedShards: number[];
  answeredBy: string;
  /** Why the replica that answered is out of touch with the others, if it is. */
  registryError?: string;
}

export interface Note {
  readonly time: string;
  readonly text: string;
}

export interface ActorItem {
  kind: string;
  name: string;
  replica: string | null;
  /** Null for the kinds that every replica runs, such as informers. */
  shard: number | null;
  epoch: number | null;
  phase: string;
  inboxDepth: number;
  restarts: number;
  lastError: Note | null;
}

export interface ActorDetail extends ActorItem {
  state: Record<string, unknown>;
  /** The last few things that it did and why, oldest first. */
  recent: Note[];
  /** How many objects match, if one page of `state.objects` was asked for. */
  matching?: number;
}

export interface ListedObject {
  group: string;
  resource: string;
  namespace?: string;
  name: string;
}

export const LETTERS = { failing: 'f', unreachable: 'x', pending: 'p', upToDate: 'u' } as const;
export const NOT_SELECTED = '-';

export type State = keyof typeof LETTERS;

export const HEALTH_LETTERS = { Failed: 'f', Unknown: '?', Progressing: 'p', Healthy: 'h' } as const;

export type HealthState = keyof typeof HEALTH_LETTERS;

/** A policy's other conditions are worth a look while they are true. */
export const GOOD_WHEN_TRUE = [
  'Synced',
  'Ready',
  'Healthy',
  'DependenciesFound',
  'DependenciesInForce',
  'OverridesInForce',
  'RolloutInForce',
  'RolledOut',
  'StatusReturned',
  'StatusCollectorsAvailable',
  'InScope',
];

export interface PolicyRow {
  name: string;
  objects: number;
  errors: number;
  /** The types of its true conditions, other than those that are good when true; `Deleting` if it is;
   * and `Unknown` if its owner has not answered for it. */
  flags: string[];
  /** One letter for each cluster, packed. */
  cells: string;
  /** The same for health. A replica of an earlier version sends none. */
  health?: string;
}

export interface PolicyGrid {
  wds: string;
  clusters: string[];
  items: PolicyRow[];
  partial: boolean;
  /** Why it is partial. */
  warnings: string[];
}

export interface PolicyDetail {
  name: string;
  conditions: { type: string; status: string; reason: string; message: string; lastTransitionTime: string }[];
  errors: string[];
  clusters: { name: string; state: State; message?: string }[];
  /** For each of those clusters. The message names the worst object, unless all are healthy. */
  health?: { name: string; state: HealthState; message?: string }[];
  /** If it names a RolloutStrategy. */
  rollout?: RolloutDetail;
  /** Why its owner has not answered for it. No cluster is then up to date. */
  unknown?: string;
}

export interface RolloutDetail {
  strategy: string;
  phase: 'Pending' | 'Frozen' | 'Progressing' | 'Paused' | 'Halted' | 'RollingBack' | 'RolledBack' | 'Complete';
  message: string;
  /** The one that is being rolled out, or was last, and the last that completed. */
  revision?: string;
  stable?: string;
  stages: RolloutStage[];
}

export interface RolloutStage {
  name: string;
  state: 'Pending' | 'AwaitingApproval' | 'Active' | 'Failed' | 'RolledBack' | 'Passed';
  /** How many of its clusters have passed. */
  passed: number;
  clusters: {
    name: string;
    holds?: string;
    health: HealthState;
    message?: string;
    outcome?: 'Passed' | 'Failed' | 'Skipped';
    soakEndsAt?: string;
    waitsFor?: string;
  }[];
}

/** Writes a run of one letter as its length and the letter: `uuu-f` is `3u-f`. */
export function pack(letters: string): string {
  return letters.replace(/(.)\1+/g, (run, letter: string) => `${run.length}${letter}`);
}

export function unpack(cells: string): string {
  return cells.replace(/(\d+)(\D)/g, (_run, length: string, letter: string) => letter.repeat(Number(length)));
}

/** The part of an explanation that the console shows. */
export interface Explained {
  readonly summary: string;
  readonly policies: readonly { name: string; selected: boolean; reasons: string[]; problems: string[] }[];
  readonly clusters: readonly { name: string; stages: ExplainedStage[]; stopsAt: string | null }[];
  readonly unknown: readonly string[];
}

export interface ExplainedStage {
  readonly stage: string;
  readonly state: 'done' | 'waiting' | 'stopped' | 'unknown' | 'skipped';
  readonly message: string;
}
