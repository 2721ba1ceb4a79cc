import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../api/object.js';
import { isConflict } from '../kube/errors.js';
import { objectPath } from '../kube/paths.js';
import { stringifyJson } from '../util/json.js';
import type { DesiredObject } from './action.js';
import { asAdmitted } from './admitted.js';
import { patchMetadata, readWhole, told, type Attempt } from './attempt.js';
import { nextStep, type NextStep } from './next-step.js';
import { createPlainly, updatePlainly } from './update.js';

type Fields = Record<string, unknown>;

// An apply creates a missing object whatever version it names, and no object has this one. So it can only create.
const NO_SUCH_VERSION = '1';
// The server reads an apply as YAML, which refuses these characters or takes them for line breaks.
const NOT_PLAIN_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export type Written =
  | { readonly written: KubeObject }
  /** The cluster will not take it as a change of `live`, which is whole. */
  | { readonly refusal: unknown; readonly live: KubeObject };

/** Takes the steps that `nextStep` names, until the object is written or cannot be. A lost race rejects at once. */
export async function write(
  attempt: Attempt<DesiredObject>,
  body: Fields,
  found: KubeObject | undefined,
): Promise<Written> {
  const tried = new Set<NextStep['action']>();
  let [manifest, live] = [body, found];
  let refusal: unknown;
  for (;;) {
    const step = nextStep({ manifest, live, refusal, force: attempt.action.force, tried });
    tried.add(step.action);
    if (step.action === 'report') throw refusal;
    try {
      if (live === undefined) {
        const creating = step.action === 'apply' ? apply(attempt, manifest, live) : createPlainly(attempt, manifest);
        return { written: await told(attempt, 'add', creating) };
      }
      switch (step.action) {
        case 'apply':
          return { written: await apply(attempt, manifest, live) };
        case 'update':
          return { written: await updatePlainly(attempt, manifest, await readWhole(attempt, live)) };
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
      if (isConflict(error) || step.action === 'recreate') throw error;
      refusal = error;
    }
  }
}

function apply(attempt: Attempt<DesiredObject>, manifest: Fields, live: KubeObject | undefined): Promise<KubeObject> {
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
