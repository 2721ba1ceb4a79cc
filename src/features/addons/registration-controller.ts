import { isDeepStrictEqual } from 'node:util';
import { withConditions } from '../../api/conditions.js';
import { ADDON, REGISTRATION_FINALIZER } from '../../api/marks.js';
import { runWrite, writeThrough } from '../../cache/write-through.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';
import { storable } from '../../util/text.js';
import type { AddonDependencies } from './addons.js';
import { REGISTRATIONS } from './api.js';
import { condition } from './conditions.js';
import { missingDeployment } from './registration.js';

/** Writes one ControllerRegistration's status, and keeps a finalizer on it for as long as it is installed anywhere. */
export class RegistrationController implements Behaviour {
  /** Its CRD is being deleted. The add-on then stays on the members, so the finalizer would block the CRD for ever. */
  private goesWithCrd: boolean | undefined;

  constructor(
    private readonly deps: AddonDependencies,
    private readonly task = new Task(deps.io),
  ) {}

  reconcile(): void {
    const stored = this.deps.addons.stored.items.get(this.deps.name);
    if (stored === undefined || !this.deps.addons.synced || !this.task.free) return;
    const { finalizers = [], deletionTimestamp, generation } = stored.metadata;
    const held = finalizers.includes(REGISTRATION_FINALIZER);
    if (!held && deletionTimestamp === undefined)
      return this.patch({ finalizers: [...finalizers, REGISTRATION_FINALIZER] });
    const going = held && deletionTimestamp !== undefined;
    if (going && this.goesWithCrd === undefined && this.isInstalled()) {
      const read = this.deps.verifier.ownCrds.read(REGISTRATIONS);
      return this.task.run(read, (state) => (this.goesWithCrd = state === 'lost'));
    }
    if (!going) this.goesWithCrd = undefined;
    if (going && (this.goesWithCrd || !this.isInstalled())) {
      return this.patch({ finalizers: finalizers.filter((each) => each !== REGISTRATION_FINALIZER) });
    }
    const errors = this.problems().map((problem) => storable(problem));
    const valid =
      errors[0] === undefined
        ? condition('Valid', true, 'RegistrationValid', 'It can be installed.')
        : condition('Valid', false, 'RegistrationInvalid', errors[0]);
    const conditions = withConditions(stored.status?.conditions ?? [], [valid], new Date());
    const status = { observedGeneration: generation, errors: errors.length > 0 ? errors : null, conditions };
    if (!isDeepStrictEqual(status, { errors: null, ...stored.status })) this.patch({}, status);
  }

  inspect(): Inspection {
    const problems = [...this.problems(), ...(this.task.error === undefined ? [] : [this.task.error])];
    return { phase: problems.length > 0 ? 'failing' : this.task.running ? 'writing' : 'idle', state: { problems } };
  }

  private problems(): string[] {
    const { problems = [], deployment } = this.deps.addons.registrations.get(this.deps.name) ?? {};
    if (deployment === undefined || this.deps.addons.deployments.items.has(deployment)) return [...problems];
    return [...problems, missingDeployment(deployment)];
  }

  private isInstalled(): boolean {
    const { name, identity, addons } = this.deps;
    const installations = [...addons.installations.items.values()].filter(({ metadata }) => metadata.labels?.[ADDON]);
    if (installations.some(({ spec }) => spec.registrationRef.name === name)) return true;
    return [...addons.works.items.values()].some(({ part, hub }) => part?.registration === name && hub === identity);
  }

  private patch(metadata: object, status?: object): void {
    const { wds, name } = this.deps;
    const stored = this.deps.addons.stored.items.get(name);
    const body = { metadata: { ...metadata, resourceVersion: stored?.resourceVersion }, status };
    const sent = wds.mergePatch(REGISTRATIONS, { name }, body, status && 'status');
    runWrite(this.task, writeThrough(this.deps.addons.stored, { name }, stored, sent), stored?.resourceVersion);
  }
}
