import { DEPENDENCY_DIGEST, RESTART_ON_CHANGE } from '../../api/marks.js';
import { valueAt, withValue } from '../../util/field-path.js';
import { parseJson, type Fields } from '../../util/json.js';
import { manifestOf, type Manifest } from './manifest.js';

const STAMP = ['spec', 'template', 'metadata', 'annotations', DEPENDENCY_DIGEST];
// A Job's template cannot change, so a new stamp would run the Job again.
const RUNS_ONCE = 'batch/v1';

const asking = new WeakMap<Manifest, boolean>();

/** Whether it is annotated `bindery.dev/restart-on-change`, and has a Pod template that can be stamped. */
export function restartsOnChange(manifest: Manifest): boolean {
  let asks = asking.get(manifest);
  if (asks === undefined) {
    const object = manifest.text.includes(RESTART_ON_CHANGE) && !manifest.packed && parseJson(manifest.text);
    asks =
      valueAt(object, ['metadata', 'annotations', RESTART_ON_CHANGE]) === 'true' &&
      manifest.apiVersion !== RUNS_ONCE &&
      Array.isArray(valueAt(object, ['spec', 'template', 'spec', 'containers']));
    asking.set(manifest, asks);
  }
  return asks;
}

export function restartStampOf(manifest: Manifest): string | undefined {
  const stamp = restartsOnChange(manifest) && valueAt(parseJson(manifest.text), STAMP);
  return typeof stamp === 'string' ? stamp : undefined;
}

/** An undefined stamp leaves the manifest as it is. */
export function withRestartStamp(manifest: Manifest, stamp: string | undefined): Manifest {
  if (stamp === undefined || !restartsOnChange(manifest) || restartStampOf(manifest) === stamp) return manifest;
  return manifestOf(withValue(parseJson(manifest.text) as Fields, STAMP, stamp));
}

/** A rendering with the stamp that a work's copy has, so that the two can be compared. */
export function stampedLike(rendered: Manifest, delivered: Manifest): Manifest {
  return withRestartStamp(rendered, restartStampOf(delivered));
}
