import { encodeYaml } from '../src/kube/yaml/encode.js';
import { noObjectsIn, readManifestFiles } from '../src/kube/yaml/files.js';
import { wrapObjects } from '../src/tools/wrap/wrap.js';
import { warn, warnOfErrors } from './output.js';

export interface WrapFlags {
  filename?: string[];
  recursive?: boolean;
  kinds?: string[];
  namespace?: string;
}

/** Resolves to the exit code. After an error it prints no object: `kubectl apply --prune` would delete the others. */
export async function wrap({ filename = ['-'], recursive = false, kinds = [], namespace }: WrapFlags): Promise<number> {
  const read = await readManifestFiles(filename, { recursive, stdin: process.stdin, lenient: true });
  const { objects, errors: refusals, warnings } = wrapObjects(read.inputs, { kinds, namespace });
  const errors = [...read.errors, ...refusals];
  // A chart may render nothing, so an empty standard input is no mistake.
  if (errors.length + objects.length === 0 && filename.some((name) => name !== '-')) {
    errors.push(noObjectsIn(filename, recursive));
  }
  if (errors.length > 0) {
    warnOfErrors(errors);
    return 1;
  }
  for (const warning of warnings) warn(`warning: ${warning}`);
  process.stdout.write(objects.map((object) => `---\n${encodeYaml(object)}`).join(''));
  return 0;
}
