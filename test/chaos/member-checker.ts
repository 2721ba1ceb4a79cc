// The rules for direct members. They hold a member to its mailbox; checker.ts holds the mailbox to the policies.
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../support/api.js';
import type { HoldReplay } from './hold-checker.js';
import {
  annotationOf,
  bodyOf,
  BY_HAND,
  COPY,
  copyId,
  DRIFTED,
  editionOf,
  keyOf,
  manifestsOf,
  marksOf,
  wantedBodyOf,
  type Change,
  type State,
  type Violation,
} from './model.js';

export class MemberReplay {
  /** By cluster and copy's id: the newest version in the works, and since when they have held any without a break. */
  private readonly mailboxes = new Map<string, Map<string, { version: number; since: number }>>();
  /** By copy's id. `floor` is the lowest that the mailbox's newest version has been since `version` was written. */
  private readonly copies = new Map<string, { uid: string; version: number; floor: number; decidingSince: number }>();

  constructor(
    private readonly state: State,
    private readonly madeAt: ReadonlyMap<string, number>,
    private readonly holds: HoldReplay,
    private readonly violations: Violation[],
  ) {}

  /** Call it once the state has the change. */
  workChanged({ id, revision }: Change) {
    const cluster = id.split('/')[0]!;
    const before = this.mailboxes.get(cluster);
    const after = new Map<string, { version: number; since: number }>();
    for (const manifest of this.state.works(cluster).flatMap(manifestsOf)) {
      const key = copyId(cluster, keyOf(manifest));
      const version = Math.max(after.get(key)?.version ?? 0, this.madeAt.get(editionOf(manifest)) ?? 0);
      after.set(key, { version, since: before?.get(key)?.since ?? revision });
    }
    this.mailboxes.set(cluster, after);
    for (const [key, { version }] of after) {
      const copy = this.copies.get(key);
      if (copy) copy.floor = Math.min(copy.floor, version);
    }
  }

  /** Call it before the state has the change. */
  copyChanged({ id, object, revision }: Change) {
    const report = (rule: Violation['rule'], text: string) =>
      this.violations.push({ rule, text: `revision ${revision}, on member ${id}: ${text}` });
    const wanted = this.mailboxes.get(id.split('/')[0]!)?.get(id);
    let copy = this.copies.get(id);

    if (copy && copy.uid !== object?.metadata.uid) {
      const old = this.state.get(COPY, id);
      if (!annotationOf(old, BY_HAND)) {
        // As on the hub, a deletion may land late if the mailbox lacked the object at some moment under the mark.
        if (this.state.orphans.has(id)) report('orphan', 'it lost its UID, though its policy had orphaned it');
        else if (wanted && wanted.since <= copy.decidingSince)
          report('deleted', `it lost its UID, though in a work since revision ${wanted.since}`);
        this.holds.removed({ revision, delivery: id, markedAt: marksOf(old) ? copy.decidingSince : undefined });
      }
      this.copies.delete(id);
      copy = undefined;
    }
    if (!object) return;

    if (!copy)
      this.copies.set(id, (copy = { uid: object.metadata.uid, version: 0, floor: 0, decidingSince: revision }));
    if (!marksOf(this.state.get(COPY, id)) || !marksOf(object)) copy.decidingSince = revision;
    if (object.data?.value === DRIFTED) return;
    const version = this.madeAt.get(editionOf(object));
    if (version === undefined) return void report('invented', `the hub never held ${editionOf(object)}`);
    if (version === copy.version) return;
    if (version < Math.min(copy.version, copy.floor)) {
      report('went back', `it went from version ${copy.version} to ${version}`);
    }
    Object.assign(copy, { version, floor: wanted?.version ?? version });
  }
}

/** How the members differ from what the policies select, and which of their spare objects are excused. */
export function judgeMembers(state: State): { problems: string[]; leftovers: string[] } {
  const wanted = new Map<string, Json>();
  for (const { objects, clusters } of state.selections()) {
    for (const cluster of clusters.filter((name) => state.isDirect(name))) {
      for (const object of objects) wanted.set(copyId(cluster, keyOf(object)), wantedBodyOf(object));
    }
  }
  const leftovers = [...state.lateCopies].filter((id) => !wanted.has(id));
  const problems: string[] = [];
  for (const id of new Set([...wanted.keys(), ...state.ids(COPY)])) {
    if (leftovers.includes(id) || (state.orphans.has(id) && !wanted.has(id))) continue;
    const copy = state.get(COPY, id);
    const found = copy && bodyOf(copy);
    const [is, should] = [found, wanted.get(id)].map((body) => JSON.stringify(body) ?? 'absent');
    if (!isDeepStrictEqual(found, wanted.get(id))) problems.push(`on member ${id} is ${is}, not ${should}`);
    else if (marksOf(copy)) problems.push(`on member ${id} still has a mark`);
  }
  return { problems, leftovers };
}
