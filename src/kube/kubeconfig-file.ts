import { readFile, stat } from 'node:fs/promises';
import type { Tags } from 'yaml';
import { obtain } from '../util/collections.js';
import { recordsIn, valueAt } from '../util/field-path.js';
import { isRecord, type Fields } from '../util/json.js';
import { decodeText } from '../util/text.js';

type Section = 'cluster' | 'user' | 'context';

/** A named cluster, user or context, with the file that its relative paths start from. */
export interface Entry {
  file: string;
  fields: Fields;
}

export type KubeconfigFile = Record<Section, Map<string, Entry>> & { currentContext?: string };

/** The name of a cluster's extension that its exec plugin is given. */
export const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

// As kubectl reads scalars: by YAML 1.1, but with dates and times left as text.
const TYPED_YAML = {
  version: '1.1',
  intAsBigInt: true,
  logLevel: 'silent',
  customTags: (tags: Tags): Tags =>
    tags.filter((tag) => typeof tag === 'string' || (!tag.tag.endsWith(':timestamp') && tag.format !== 'TIME')),
} as const;

const piped = new Map<string, Promise<Buffer>>();

/** Neither the cause nor the fix may quote the file: any line of it can be a credential. */
export function kubeconfigError(file: string, cause: string, fix: string): Error {
  return new Error(`Cannot use kubeconfig ${file}: ${cause}. ${fix}.`.replace(/\p{Cc}+/gu, ' '));
}

/** Merges as kubectl does: the first definition of a name wins. */
export async function readKubeconfigs(files: string[], read = readText): Promise<KubeconfigFile> {
  const merged: KubeconfigFile = { cluster: new Map(), user: new Map(), context: new Map() };
  let empty = true;
  for (const file of files) {
    for (const document of await readDocuments(file, await read(file))) {
      empty = false;
      merged.currentContext ??= textField(document, 'current-context');
      for (const section of ['cluster', 'user', 'context'] as const) addEntries(merged, section, document, file);
    }
  }
  if (empty) throw kubeconfigError(files.join(', '), 'the file is empty', "Save the cluster's kubeconfig in it");
  return merged;
}

export function textField(fields: Fields, key: string): string | undefined {
  const value = fields[key];
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** kubectl reads YAML 1.1, which has several spellings of true. */
export function isTrue(fields: Fields, key: string): boolean {
  return /^(?:true|yes|y|on)$/i.test(textField(fields, key) ?? '');
}

export function fileProblem(error: unknown): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ENOENT') return 'does not exist';
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return 'is not UTF-8 or UTF-16 text; save it as UTF-8';
  return code === 'EISDIR' ? 'is a directory' : `cannot be read (${code})`;
}

async function readText(file: string): Promise<string> {
  const bytes = await readBytes(file).catch((error: unknown) => {
    throw kubeconfigError(file, `the file ${fileProblem(error)}`, 'Give the path of a readable kubeconfig');
  });
  return decodeText(bytes);
}

/** A pipe gives its bytes only once, and a command may read one kubeconfig twice. */
async function readBytes(file: string): Promise<Buffer> {
  return (await stat(file)).isFIFO() ? obtain(piped, file, () => readFile(file)) : readFile(file);
}

async function readDocuments(file: string, text: string): Promise<Fields[]> {
  const { parseAllDocuments } = await import('yaml');
  // The failsafe schema reads every scalar as text, so a name or a token such as 0123 stays as written.
  const options = { schema: 'failsafe', customTags: ['null' as const], merge: true, logLevel: 'silent' as const };
  const typed = text.includes(EXEC_EXTENSION) ? parseAllDocuments(text, TYPED_YAML) : [];
  return parseAllDocuments(text, options).flatMap((document, index) => {
    const malformed = (where = ''): Error =>
      kubeconfigError(file, `it is not valid YAML or JSON${where}`, 'Correct it, or export the kubeconfig again');
    if (document.errors[0]) throw malformed(` at line ${document.errors[0].linePos?.[0].line ?? 1}`);
    let value: unknown;
    try {
      value = document.toJS();
      restoreExtensionTypes(value, typed[index]?.toJS());
    } catch {
      throw malformed();
    }
    if (value === null || value === '') return [];
    if (isRecord(value) && (value.kind ?? 'Config') === 'Config') return [value];
    throw kubeconfigError(file, 'it is not a kubeconfig', 'Give a file with clusters, users and contexts');
  });
}

/** A plugin decodes its extension into numbers and booleans, so there scalars must not all be text. */
function restoreExtensionTypes(document: unknown, typed: unknown): void {
  const clustersOf = (config: unknown): unknown[] =>
    recordsIn(valueAt(config, ['clusters'])).map((item) => item.cluster);
  const sources = clustersOf(typed);
  for (const [index, cluster] of clustersOf(document).entries()) {
    const source = sources[index];
    if (isRecord(cluster) && isRecord(source)) cluster.extensions = source.extensions;
  }
}

function addEntries(merged: KubeconfigFile, section: Section, document: Fields, file: string): void {
  const items = document[`${section}s`] ?? [];
  if (!Array.isArray(items)) {
    throw kubeconfigError(file, `"${section}s" is not a list`, 'Start each of its entries with "- "');
  }
  for (const item of items.filter(isRecord)) {
    const name = textField(item, 'name');
    const fields = item[section];
    if (name === undefined || merged[section].has(name)) continue;
    merged[section].set(name, { file, fields: isRecord(fields) ? fields : {} });
  }
}
