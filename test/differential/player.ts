import { setTimeout as delay } from 'node:timers/promises';
import type { Json } from '../support/api.js';
import { withAddition } from './additions.js';
import { changes, type Additions } from './fields.js';
import type { History, Step } from './history.js';
import { collectionOf } from './kinds.js';
import * as model from './model.js';
import { comparable, createdAnew, isDefaultToleration, portable } from './oracle.js';
import { POLICIES, POLICY_LABEL, policyOf, type Lane, type Rig } from './rig.js';
import { install, mergePatch, patch, put, remove } from './writes.js';

const POLL_MS = 25;
const GROWN = '5Gi';
const AUTOSCALED = 9;

export class Mismatch extends Error {}

/** Plays one history, and after each step waits until the member is right. */
export class Player {
  /** What happened in each step so far, beyond what the history says. */
  readonly notes: string[][] = [];
  /** The steps, and the rarer outcomes, by name. */
  readonly seen: string[] = [];
  private readonly collection: string;
  private readonly path: string;
  private readonly policy: string;
  private readonly autoscalers: string;
  private onHub: Json;
  private manifest: Json;
  /** The hub's object as the empty server created it. */
  private fresh: Json;
  /** The member's copy as it was last read or written. */
  private copy: Json;
  private isCreated = false;
  private isAutoscaled = false;
  private additions: Additions = new Map();
  /** The open selectors that a controller has set. */
  private injected: string[] = [];
  /** Until the hub's count changes, the member's stays if adopting kept it, and may stay if an autoscaler left it. */
  private keptCount: 'kept' | 'either' | undefined;

  constructor(
    private readonly rig: Rig,
    lane: Lane,
    private readonly history: History,
    private readonly patienceMs: number,
  ) {
    this.collection = collectionOf(history.kind, lane.namespace);
    this.path = `${this.collection}/${history.name}`;
    this.policy = policyOf(lane, history.isStrict);
    this.autoscalers = `/apis/autoscaling/v2/namespaces/${lane.namespace}/horizontalpodautoscalers`;
  }

  async play() {
    for (const step of this.history.steps) {
      this.notes.push([]);
      this.seen.push(step.type);
      await this.take(step);
    }
  }

  /** Leaves the lane empty, wherever the history stopped. */
  async tidy(hasFailed: boolean) {
    if (this.onHub) await remove(this.rig.hub, this.path);
    if (this.isAutoscaled) await remove(this.rig.member, `${this.autoscalers}/${this.history.name}-scaler`);
    if (hasFailed) {
      await this.annotatePolicy('bindery.dev/suspend', null);
      await this.settle((live, policy) =>
        live?.metadata.labels?.['bindery.dev/managed'] ? ['It stays.'] : notReady(policy),
      );
    }
    if (this.copy || hasFailed) await remove(this.rig.member, this.path);
  }

  private take(step: Step): Promise<void> {
    switch (step.type) {
      case 'select':
        return this.select(step);
      case 'edit':
      case 'replace':
        return this.change(step);
      case 'drift':
        return step.how === 'put'
          ? this.writeCopy('put', step.manager, step.manifest)
          : this.writeCopy('merge', step.manager, mergePatch(this.written(), step.manifest));
      case 'add': {
        const added = withAddition(this.copy, step.choice);
        this.note(...changes(this.copy, added));
        return this.writeCopy('merge', step.manager, mergePatch(this.copy, added));
      }
      case 'delete':
        return this.deleteCopy();
      case 'autoscale':
        return this.autoscale();
      case 'stop autoscaling':
        return this.stopAutoscaling();
      case 'grow':
        return this.grow();
      case 'deselect':
        return this.deselect(step.how);
    }
  }

  private async select({ manifest, installed }: Step & { type: 'select' }) {
    if (installed) this.copy = await install(this.rig.member, this.collection, installed.by, installed.manifest);
    if (this.onHub) await remove(this.rig.hub, this.path);
    await this.createOnHub(manifest);
    if (this.copy === undefined) return this.expectCopy('new');
    this.seen.push(`adopted from ${installed?.by ?? 'an earlier delivery'}`);
    this.isCreated = false;
    const [hub, copy] = [this.fresh, this.copy].map((object) => comparable(object, this.manifest));
    this.additions = model.additionsAfterWrite(installed ? new Map() : this.additions, hub!, copy!, false);
    if (model.countOf(this.fresh) === 1 && model.countOf(this.copy) > 1) this.keptCount = 'kept';
    return this.expectCopy('same');
  }

  private async change({ type, manifest, unseen }: Step & { type: 'edit' | 'replace' }) {
    if (type === 'edit') {
      const next = this.labelled(manifest);
      const { hubWrites } = this.history;
      const url = `${this.path}?fieldManager=author`;
      const edited =
        (hubWrites === 'apply' && (await patch(this.rig.hub, 'apply', `${url}&force=true`, next))) ||
        (hubWrites === 'merge' && (await patch(this.rig.hub, 'merge', url, mergePatch(this.manifest, next)))) ||
        (await put(this.rig.hub, this.path, 'fieldManager=author', next));
      if (edited) {
        await this.follow(edited, next);
        return this.expectCopy('same');
      }
      this.note('The hub refuses this edit, so its object is deleted and created again.');
    }
    // If Bindery saw the gap, it would let an adopted object go and adopt it again, which is another history.
    const isHidden = unseen || !this.isCreated || this.keepsMemberValues();
    if (isHidden) await this.suspend(true);
    else this.note('Bindery may see the gap.');
    await remove(this.rig.hub, this.path);
    await this.createOnHub(manifest);
    const isImmutable = await this.isImmutable();
    if (isHidden) await this.suspend(false);

    const runsAgain = this.isCreated && this.history.kind.kind === 'Job';
    const isUnasked = this.isCreated && model.isRemadeUnasked(this.copy, this.additions);
    if (runsAgain || (isImmutable && isUnasked)) return this.expectCopy('new');
    return this.expectCopy(isHidden ? 'same' : 'either');
  }

  private async writeCopy(verb: 'put' | 'merge', manager: string, body: Json) {
    const query = `fieldManager=${manager}`;
    const written = await (verb === 'put'
      ? put(this.rig.member, this.path, query, body)
      : patch(this.rig.member, verb, `${this.path}?${query}`, body));
    if (!written) {
      this.seen.push('refused by the member');
      return this.note('The member refuses this, so nothing changes.');
    }
    const isUndone = this.history.isStrict && manager.startsWith('kubectl');
    const [hub, copy] = [this.fresh, written].map((object) => comparable(object, this.manifest));
    this.additions = model.additionsAfterWrite(this.additions, hub!, copy!, isUndone);
    if (this.keptCount && model.countOf(written) !== model.countOf(this.copy)) this.keptCount = 'either';
    const before = comparable(this.copy, this.manifest).values;
    this.injected = model.openSelectors(hub!).filter((path) => {
      const value = copy!.values.get(path);
      return value === before.get(path) ? this.injected.includes(path) : value && !manager.startsWith('kubectl');
    });
    this.copy = written;
    return this.expectCopy('same');
  }

  private async deleteCopy() {
    await remove(this.rig.member, this.path);
    return this.expectCopy('new');
  }

  private async autoscale() {
    const { kind, name } = this.history;
    const spec = { scaleTargetRef: { apiVersion: kind.apiVersion, kind: kind.kind, name }, maxReplicas: AUTOSCALED };
    await this.rig.member.create(this.autoscalers, { metadata: { name: `${name}-scaler` }, spec });
    this.isAutoscaled = true;
    const scale = `${this.path}/scale?fieldManager=kube-controller-manager`;
    await this.rig.member.patch(scale, { spec: { replicas: AUTOSCALED } });
    this.copy.spec.replicas = AUTOSCALED;
    return this.expectCopy('same');
  }

  private async stopAutoscaling() {
    await remove(this.rig.member, `${this.autoscalers}/${this.history.name}-scaler`);
    this.isAutoscaled = false;
    this.keptCount = 'either';
  }

  /** Only a bound claim can grow. */
  private async grow() {
    await this.rig.member.patch(`${this.path}/status?fieldManager=binder`, { status: { phase: 'Bound' } });
    return this.writeCopy('merge', 'kubectl-patch', { spec: { resources: { requests: { storage: GROWN } } } });
  }

  private async deselect(how: 'unlabel' | 'delete') {
    if (how === 'unlabel') await this.rig.hub.patch(this.path, { metadata: { labels: { [POLICY_LABEL]: null } } });
    else this.onHub = await remove(this.rig.hub, this.path);
    const { copy, isCreated, manifest } = this;
    this.copy = await this.settle((live, policy) => [
      ...model.judgeDeselected(copy, isCreated, manifest, live),
      ...notReady(policy),
    ]);
    this.keptCount = undefined;
  }

  /** The manifest as it is sent to the hub. Its revision shows when an edit has reached the member. */
  private labelled(manifest: Json): Json {
    const sent = structuredClone(manifest);
    sent.metadata.labels[POLICY_LABEL] = this.policy;
    sent.metadata.annotations['example.com/revision'] = String(this.notes.length);
    return sent;
  }

  /** The hub's manifest as the history has it. */
  private written(): Json {
    const manifest = structuredClone(this.manifest);
    delete manifest.metadata.labels[POLICY_LABEL];
    delete manifest.metadata.annotations['example.com/revision'];
    return manifest;
  }

  private async createOnHub(manifest: Json) {
    const next = this.labelled(manifest);
    const created =
      (this.history.hubWrites === 'apply' &&
        (await patch(this.rig.hub, 'apply', `${this.path}?fieldManager=author`, next))) ||
      (await this.rig.hub.create(`${this.collection}?fieldManager=author&fieldValidation=Strict`, next));
    await this.follow(created, next);
  }

  private async follow(onHub: Json, manifest: Json) {
    if (model.countOf(onHub) !== model.countOf(this.onHub)) this.keptCount = undefined;
    this.onHub = onHub;
    this.manifest = manifest;
    this.fresh = await createdAnew(this.rig.empty, this.collection, onHub, manifest);
    const hub = comparable(this.fresh, manifest);
    this.additions = model.additionsAfterEdit(this.additions, hub);
    this.injected = model.openSelectors(hub).filter((path) => this.injected.includes(path));
  }

  private keepsMemberValues(): boolean {
    return this.isAutoscaled || this.keptCount !== undefined;
  }

  private ceded(): model.Expectation['ceded'] {
    const ceded = new Map<string, (string | undefined)[]>();
    if (this.copy === undefined) return ceded;
    const [hub, copy] = [this.fresh, this.copy].map((object) => comparable(object, this.manifest).values);
    const cede = (path: string, ...others: (string | undefined)[]) => ceded.set(path, [copy!.get(path), ...others]);
    const count = `spec.${model.countFieldOf(this.fresh)}`;
    if (this.isAutoscaled || this.keptCount === 'kept') cede(count);
    else if (this.keptCount === 'either') cede(count, hub!.get(count));
    // Every size here is a whole number of Gi below 10, so the texts compare as the sizes do.
    if ((copy!.get(model.STORAGE) ?? '') > (hub!.get(model.STORAGE) ?? '')) cede(model.STORAGE);
    for (const path of this.injected) cede(path);
    if (this.history.ignored) cede(this.history.ignored.replace('[name=', '['));
    return ceded;
  }

  /** Whether the member refuses to change its copy into the hub's object, however that is asked. */
  private async isImmutable(): Promise<boolean> {
    const live = await this.rig.member.find(this.path);
    if (live?.metadata.uid !== this.copy.metadata.uid) return true;
    const wanted = portable(this.fresh, this.manifest);
    if (this.ceded().has(model.STORAGE)) wanted.spec.resources = live.spec.resources;
    for (const toleration of live.spec?.tolerations ?? []) {
      const isTheirs = this.additions.has(`spec.tolerations[${toleration.key ?? '*'}]`);
      if (isTheirs || isDefaultToleration(toleration)) wanted.spec.tolerations.push(toleration);
    }
    const updated = await put(this.rig.member, this.path, 'dryRun=All', wanted);
    // The server accepts an update that drops `clusterIP: None`, and puts that back.
    return !updated || (updated.spec?.clusterIP === 'None' && this.fresh.spec.clusterIP !== 'None');
  }

  /** Waits for a right copy and a Ready policy. If a way out is named with good reason, it is taken, and must work. */
  private async expectCopy(identity: model.Expectation['identity'], mayBeBlocked = identity !== 'new'): Promise<void> {
    const { manifest, additions, history } = this;
    const uid = this.copy?.metadata.uid;
    const fields = comparable(this.fresh, manifest);
    const expected = { manifest, fields, additions, ceded: this.ceded(), uid, identity };
    let wayOut: ReturnType<typeof model.wayOutIn>;
    const live = await this.settle((live, policy) => {
      const lines = model.judge(expected, live);
      wayOut = mayBeBlocked && live?.metadata.uid === uid ? model.wayOutIn(policy, history.name) : undefined;
      return wayOut ? [] : [...lines, ...notReady(policy)];
    });
    if (wayOut) return this.takeWayOut(wayOut, identity);
    if (live.metadata.uid !== uid) {
      if (uid !== undefined) this.seen.push('made anew');
      this.isCreated = true;
      this.additions = model.additionsAfterEdit(new Map(), fields);
      this.keptCount = undefined;
    }
    this.copy = live;
  }

  private async takeWayOut(wayOut: 'recreate' | 'delete', identity: model.Expectation['identity']) {
    if (!(await this.isImmutable())) {
      this.note('The policy names a way out, but the member would take an update.');
      return this.expectCopy(identity, false);
    }
    this.seen.push(`way out: ${wayOut}`);
    this.note(`The policy names a way out, which is taken: ${wayOut}.`);
    if (wayOut === 'delete') return this.deleteCopy();
    await this.annotatePolicy('bindery.dev/recreate', 'true');
    try {
      await this.expectCopy('new');
    } finally {
      await this.annotatePolicy('bindery.dev/recreate', null);
    }
  }

  private async suspend(isOn: boolean) {
    await this.annotatePolicy('bindery.dev/suspend', isOn ? 'true' : null);
    await this.settle((_live, policy) =>
      (model.conditionOf(policy, 'Suspended') !== undefined) === isOn
        ? []
        : ['The policy ignores bindery.dev/suspend.'],
    );
  }

  private annotatePolicy(key: string, value: string | null) {
    return this.rig.hub.patch(`${POLICIES}/${this.policy}`, { metadata: { annotations: { [key]: value } } });
  }

  /** Returns the member's copy once `check` has no complaint. Fails if neither it nor the policy changes for too long. */
  private async settle(check: (live: Json, policy: Json) => string[]): Promise<Json> {
    const { copies, policies, member } = this.rig;
    const startedAt = Date.now();
    let changedAt = startedAt;
    let last: Json[] = [];
    for (; ; await delay(POLL_MS)) {
      const now = [copies.get(collectionOf(this.history.kind), this.history.name), policies.get(POLICIES, this.policy)];
      const hasChanged = last.length === 0 || now.some((object, index) => object !== last[index]);
      if (hasChanged) changedAt = Date.now();
      last = now;
      const isOver = Date.now() - changedAt > this.patienceMs || Date.now() - startedAt > 4 * this.patienceMs;
      if (!isOver && !(hasChanged && check(now[0], now[1]).length === 0)) continue;
      // The watch can be behind this history's own write.
      const live = await member.find(this.path);
      const complaints = check(live, now[1]);
      if (complaints.length === 0) return live;
      const green = notReady(now[1]).length === 0 ? ['The policy is Ready.'] : [];
      if (isOver) throw new Mismatch([...complaints, ...green].join('\n'));
    }
  }

  private note(...lines: string[]) {
    this.notes.at(-1)!.push(...lines);
  }
}

function notReady(policy: Json): string[] {
  const ready = model.conditionOf(policy, 'Ready');
  return ready?.status === 'True' ? [] : [`The policy is not Ready: ${ready?.reason}: ${ready?.message}`];
}
