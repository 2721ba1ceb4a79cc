import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { Failure } from './failures.js';

const MAX_UNPACKED_MIB = 32;

export interface Archive {
  readonly bytes: Uint8Array;
  /** Everything that the chart has between `{{` and `}}`. */
  readonly actions: string;
}

/** A ControllerDeployment with its chart at hand. */
export interface Chart {
  readonly deployment: string;
  /** The OCI reference, or a digest of `rawChart`. */
  readonly origin: string;
  readonly archive: Archive;
  readonly values: Readonly<Record<string, unknown>>;
}

export async function openArchive(bytes: Uint8Array): Promise<Archive> {
  try {
    const tar = await promisify(gunzip)(bytes, { maxOutputLength: MAX_UNPACKED_MIB * 2 ** 20 });
    // A tar holds its files as they are, so it can be searched without being taken apart.
    return { bytes, actions: actionsIn(tar) };
  } catch (error) {
    const cause =
      (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
        ? `the chart unpacks to over ${MAX_UNPACKED_MIB} MiB; make it smaller`
        : 'the chart is not a whole gzipped archive; make it with "helm package", and base64 it once for rawChart';
    throw new Failure('ChartInvalid', cause);
  }
}

/** One action to a line, without comments. */
export function actionsIn(text: Buffer): string {
  const actions = new Set<string>();
  for (let start = text.indexOf('{{'), end; start !== -1; start = text.indexOf('{{', end)) {
    if ((end = text.indexOf('}}', start)) === -1) break;
    const action = text.toString('utf8', start + 2, end).replaceAll('\n', ' ');
    if (!/^(?:- )?\/\*/.test(action)) actions.add(action);
  }
  return [...actions].join('\n');
}
