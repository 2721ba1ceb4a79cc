import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../api/object.js';
import { isConflict } from '../kube/errors.js';
import { objectPath } from '../kube/paths.js';
import { stringifyJson, type Fields } from '../util/json.js';
import { asAdmitted } from './admitted.js';
import { patchMetadata, readWhole, reportWrite, type Attempt } from './attempt.js';
import { lacksEmptyValue } from './drift.js';
import { nextStep, type NextStep, type Written } from './next-step.js';
import { createPlainly, updatePlainly } from './update.js';

// An apply creates a missing object whatever version it names, and no object has this one, so it can only create.
const NO_SUCH_VERSION = '1';
// The server reads an apply as YAML, which refuses these characters or takes them for line breaks.
const NOT_PLAIN_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** The cluster will not take the manifest as a change of `live`, which has its data. */
export interface Refused {
  readonly refusal: unknown;
  readonly live: KubeObject;
}

/** Takes the steps that `nextStep` names, until the object is written or cannot be. A lost race rejects at once. */
export async function write(attempt: Attempt, body: Fields, found: KubeObject | undefined): Promise<Written | Refused> {
  const { action } = attempt;
  const { force, updating } = action;
  const tried = new Set<NextStep['action']>();
  let [manifest, live] = [body, found];
  let refusal: unknown;
  let stored: KubeObject | undefined;
  for (;;) {
    const written = stored && { object: stored, lacksEmptyValue: lacksEmptyValue(action, body, stored) };
    const step = nextStep({ manifest, live, refusal, written, hasOwnRules: updating !== undefined, force, tried });
    tried.add(step.action);
    if (step.action === 'report') throw refusal;
    if (step.action === 'done') return step.written;
    if (step.action === 'refuse') return step;
    try {
      if (live === undefined) {
        const creating = step.action === 'apply' ? apply(attempt, manifest, live) : createPlainly(attempt, manifest);
        stored = await reportWrite(attempt, 'add', creating);
        continue;
      }
      switch (step.action) {
        case 'apply':
          stored = await apply(attempt, manifest, live);
          break;
        case 'update':
          stored = await updatePlainly(attempt, manifest, await readWhole(attempt, live));
          break;
        case 'restoreEmptyValues':
          stored = await updatePlainly(attempt, body, step.written.object);
          break;
        case 'recreate':
          return { refusal, live: await readWhole(attempt, live) };
        case 'takeOwnership':
        case 'convertOwnership':
          live = await patchMetadata(attempt, live, { managedFields: step.managedFields });
          refusal = undefined;
          break;
        case 'cede': {
          const admitted = await asAdmitted(attempt, manifest, await readWhole(attempt, live));
          if (isDeepStrictEqual(admitted, manifest)) break;
          [manifest, refusal] = [admitted, undefined];
          tried.delete('update');
        }
      }
    } catch (error) {
      if (isConflict(error) || step.action === 'recreate' || step.action === 'restoreEmptyValues') throw error;
      refusal = error;
    }
  }
}

function apply(attempt: Attempt, manifest: Fields, live: KubeObject | undefined): Promise<KubeObject> {
  const { action, target, address } = attempt;
  const conditions = { uid: live?.metadata.uid, resourceVersion: live?.metadata.resourceVersion ?? NO_SUCH_VERSION };
  const json = stringifyJson({ ...manifest, metadata: { ...(manifest.metadata as object), ...conditions } });
  return target.client.request<KubeObject>('PATCH', objectPath(address.type, address), {
    body: json.replace(NOT_PLAIN_IN_YAML, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`),
    contentType: 'application/apply-patch+yaml',
    // An apply refuses unknown fields in any case. To look for warnings, the server would parse the body twice.
    query: { force: action.force, fieldValidation: 'Ignore' },
  });
}
