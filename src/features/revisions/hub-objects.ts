import { readBodies, type BodyRequest } from '../../controllers/transport/body-reader.js';
import { isSecret } from '../../model/object-info.js';
import type { SelectedObject } from '../../model/resolution.js';
import { fingerprintOf, revisionObjectOf, type RevisionObject } from '../../model/revision/content.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Manifest } from '../../model/work/manifest.js';
import { Task } from '../../runtime/task.js';
import { DependencyFollower } from '../../stages/dependencies/follower.js';
import { NO_REFERENCES } from '../../stages/dependencies/resolve.js';
import { Selection } from '../../stages/select/selection.js';
import type { RevisionDependencies } from './dependencies.js';

/** What a staged policy selects on the hub now, with the bodies, as a revision would hold it. */
export class HubObjects {
  readonly selection: Selection;
  readonly items = new Map<string, RevisionObject>();
  /** Rises whenever `items` would make another revision. */
  version = 0;
  private readonly unread = new Map<string, SelectedObject>();
  /** By a selected object's `watched` if it has that, and otherwise by its object. */
  private readonly bodies = new WeakMap<object, Manifest>();
  private readonly reading: Task;

  constructor(private readonly deps: RevisionDependencies) {
    const { caches, io, name } = deps;
    const follower = new DependencyFollower({
      facts: caches,
      referencesIn: (...where) => caches.references?.referencesIn(...where) ?? NO_REFERENCES,
      watch: (namespace, onChange) => io.watch(wakeKey.references(namespace), onChange),
    });
    this.selection = new Selection(caches.policy(name), caches, undefined, follower);
    this.reading = new Task(io);
  }

  /** Whether `items` has every object that has been selected so far. */
  get isRead(): boolean {
    return this.unread.size === 0 && !this.selection.resetting;
  }

  get error(): string | undefined {
    return this.unread.size > 0 ? this.reading.error : undefined;
  }

  reconcile(): void {
    const { items, unread } = this;
    const decision = this.selection.step(() => this.deps.io.yields());
    if (decision?.whole) {
      for (const key of [...items.keys(), ...unread.keys()]) if (!decision.entries.has(key)) this.take(key, undefined);
      this.version += 1;
    }
    for (const [key, selected] of decision?.entries ?? []) this.take(key, selected);
    if (unread.size > 0 && this.reading.free) this.read();
  }

  private take(key: string, selected: SelectedObject | undefined): void {
    const { items, unread } = this;
    const body = selected && (selected.body ?? this.bodies.get(selected.watched ?? selected.object));
    if (selected && !body && !isSecret(selected.object)) return void unread.set(key, selected);
    unread.delete(key);
    const [old, item] = [items.get(key), selected && revisionObjectOf(selected, body)];
    if ((old && fingerprintOf(old)) !== (item && fingerprintOf(item))) this.version += 1;
    if (item) items.set(key, item);
    else items.delete(key);
  }

  private read(): void {
    const { unread, reading } = this;
    const plain = { clusters: new Set<string>(), confirm: false, handingOver: false, routine: false };
    const requests = [...unread.values()].map(({ object, watched }): BodyRequest => ({ object, watched, ...plain }));
    reading.run(readBodies(this.deps, requests), (answers) => {
      for (const { request, body } of answers) {
        if (body) this.bodies.set(request.watched ?? request.object, body);
        const selected = unread.get(request.object.key);
        if (selected) this.take(request.object.key, selected);
      }
      // An object that came with neither a body nor an error has a newer version, whose event is on its way.
      if (answers.some(({ body }) => !body)) reading.backOff(answers.find(({ error }) => error)?.error);
    });
  }
}
