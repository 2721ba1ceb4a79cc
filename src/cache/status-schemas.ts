import { typeKey, type GroupResource } from '../api/identity.js';
import { CRDS } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import type { ServedType } from '../kube/discovery.js';
import { messageOf } from '../kube/errors.js';
import { mayBeCustom } from '../model/catalog.js';
import { isUnanswered, type Unanswered } from '../model/profile/profile.js';
import { recordsIn, valueAt } from '../util/field-path.js';

type Answer = boolean | Unanswered | undefined;

interface Entry {
  answer: Answer;
  read: Promise<void>;
}

const RETRY_MS = 10_000;
const CHECKING: Unanswered = { reason: 'Checking', message: 'its CRD is being read' };

/** Whether a CRD's schema has a `status`. The cache of CRDs holds only metadata, so each is read when first asked for. */
export class StatusSchemas {
  private readonly entries = new Map<string, Entry>();

  constructor(
    private readonly client: KubeClient,
    private readonly onChange: (type: string) => void,
  ) {}

  /** Undefined if the hub has no CRD for the type. */
  declaresStatus(type: GroupResource): Answer {
    return this.entryFor(typeKey(type)).answer;
  }

  /** Resolves once `declaresStatus` has an answer for each of these types whose discovery leaves the question open. */
  async load(types: readonly ServedType[]): Promise<void> {
    const open = types.filter((type) => mayBeCustom(type) && !type.hasStatus);
    await Promise.all(open.map((type) => this.entryFor(typeKey(type)).read));
  }

  /** Reads a CRD again, if it has been asked for. The earlier answer stands meanwhile. */
  refresh(name: string): void {
    const entry = this.entries.get(name);
    if (entry) entry.read = entry.read.then(() => this.read(name, entry));
  }

  private entryFor(name: string): Entry {
    let entry = this.entries.get(name);
    if (entry === undefined) {
      this.entries.set(name, (entry = { answer: CHECKING, read: Promise.resolve() }));
      this.refresh(name);
    }
    return entry;
  }

  private async read(name: string, entry: Entry): Promise<void> {
    const answer = await this.client.get(CRDS, { name }).then(
      (crd) => crd && recordsIn(valueAt(crd, ['spec', 'versions'])).some(hasStatusField),
      (error: unknown): Unanswered => ({
        reason: 'TypeUnreadable',
        message: `its CRD cannot be read, to tell whether it should have a status: ${messageOf(error)}`,
      }),
    );
    if (isUnanswered(answer)) setTimeout(() => this.forget(name, answer), RETRY_MS).unref();
    if (answer === entry.answer) return;
    entry.answer = answer;
    this.onChange(name);
  }

  /** Whoever still cares asks again, and so starts the next read. Nothing is read for a session that has ended. */
  private forget(name: string, failure: Unanswered): void {
    if (this.entries.get(name)?.answer !== failure) return;
    this.entries.delete(name);
    this.onChange(name);
  }
}

function hasStatusField(version: unknown): boolean {
  return valueAt(version, ['schema', 'openAPIV3Schema', 'properties', 'status']) !== undefined;
}
