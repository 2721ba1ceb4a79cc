import { isDeepStrictEqual } from 'node:util';
import { typeKey } from '../api/identity.js';
import { TRANSFORMS } from '../api/well-known.js';
import type { Workplace } from '../hub/workplace.js';
import { writeThrough } from '../hub/write.js';
import type { Behaviour } from '../runtime/behaviour.js';
import { Lane } from '../runtime/lane.js';
import { quote, someOf } from '../runtime/text.js';
import type { Transform } from './transforms.js';

const MAX_ERRORS = 20;

/** Keeps one CustomTransform's status true. Its news says nothing: any post makes it look again. */
export class TransformReporter implements Behaviour<object> {
  private readonly lane: Lane;
  private due = true;

  constructor(private readonly at: Workplace) {
    this.lane = new Lane(at.io, () => (this.due = true));
  }

  receive(): void {
    this.due = true;
  }

  advance(): void {
    const { hub, name, io } = this.at;
    const transform = hub.transforms.items.get(name);
    if (!this.due || transform === undefined || !hub.transforms.synced || !this.lane.free) return;
    this.due = false;
    const status = {
      observedGeneration: transform.generation,
      errors: listOrNull(transform.errors.slice(0, MAX_ERRORS)),
      warnings: listOrNull(this.warningsAbout(transform)),
    };
    if (isDeepStrictEqual(status, { errors: null, warnings: null, ...transform.status })) return;
    const patch = { metadata: { resourceVersion: transform.resourceVersion }, status };
    const write = hub.wds.mergePatch(TRANSFORMS, { name }, patch, 'status');
    this.lane.run(writeThrough(hub.transforms, { name }, transform, write), () => io.note('Wrote its status'));
  }

  inspect(): ReturnType<Behaviour<object>['inspect']> {
    const errors = this.at.hub.transforms.items.get(this.at.name)?.errors ?? [];
    const problems = [...errors, ...(this.lane.error === undefined ? [] : [this.lane.error])];
    return { phase: problems.length > 0 ? 'failing' : this.lane.running ? 'writing' : 'idle', state: { problems } };
  }

  private warningsAbout({ key, subject }: Transform): string[] {
    const { transforms, catalog } = this.at.hub;
    const others = transforms.namesFor(subject).filter((name) => name !== key);
    const type = quote(typeKey(subject));
    const warnings: string[] = [];
    if (others.length > 0) {
      warnings.push(`Other CustomTransforms name ${type} too (${someOf(others)}); the removals of all of them apply.`);
    }
    if (catalog.find(subject) === undefined && !catalog.failedGroups.has(subject.group)) {
      warnings.push(`The hub does not serve ${type}. Check apiGroup, and give resource as the lower-case plural.`);
    }
    return warnings;
  }
}

function listOrNull(texts: readonly string[]): string[] | null {
  // Half a surrogate pair would come back as another character, and be written again for ever.
  return texts.length === 0 ? null : texts.map((text) => Buffer.from(text).toString());
}
