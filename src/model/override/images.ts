import type { ImageChange } from '../../api/override.js';
import { isRecord, type Fields } from '../../util/json.js';
import { quote } from '../../util/text.js';
import { fieldsOf, itemsOf } from '../strip/fields.js';
import { RuleError, type Findings, type Position } from './fault.js';
import type { Cost } from './limits.js';

const DOCKER_HUB = 'docker.io';
const CONTAINER_LISTS = new Set(['containers', 'initContainers', 'ephemeralContainers']);
const MAX_LENGTH = 255;
const HOST = /^(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::\d+)?$/;
const COMPONENT = /^[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?$/;

const REGISTRY = 'a registry with an optional path, such as docker.io or ghcr.io/shop';
const NAME = 'an image without its tag or digest, such as shop/web or ghcr.io/shop/web';

/** For each field, its test and what it must be. */
const FIELDS: readonly [keyof ImageChange, (text: string) => boolean, string][] = [
  ['from', isPrefix, REGISTRY],
  ['name', isName, NAME],
  ['to', isPrefix, REGISTRY],
  ['newName', isName, NAME],
  ['tag', (text) => /^\w[\w.-]{0,127}$/.test(text), 'a tag, such as v2.1'],
  ['digest', (text) => /^(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/.test(text), 'sha256: and 64 hex digits'],
];

export function checkImageChange(change: ImageChange, at: Position, expands: boolean, findings: Findings): void {
  for (const [field, problem] of problemsIn(change)) {
    if (!change[field]?.includes('{{')) findings.error([...at, field], problem);
    else if (!expands) findings.error([...at, field], 'a template needs expandTemplates: true on the rule');
  }
  const { from, name, to, newName, tag, digest } = change;
  if ((to ?? newName ?? tag ?? digest) === undefined) {
    findings.error(at, 'it changes nothing; give to, newName, tag or digest');
  } else if (to !== undefined && newName !== undefined) {
    findings.error(at, 'to and newName both set the registry; give one of them');
  } else if ((from ?? name) === undefined && (newName ?? tag ?? digest) !== undefined) {
    findings.error(at, 'it would change the images of sidecars too; choose the images with name or from');
  }
}

/** Changes the object in place. The changes have had their templates expanded. */
export function applyImageChanges(
  object: Fields,
  changes: readonly ImageChange[],
  expanded: boolean,
  cost: Cost,
  onChosen?: (entry: number) => void,
): void {
  for (const [index, change] of expanded ? changes.entries() : []) {
    const [field, problem] = problemsIn(change)[0] ?? [];
    if (field && problem) throw new RuleError(['images', index, field], problem);
  }
  const change = (holder: Fields, key: string): void => {
    const image = holder[key];
    cost.step(['images'], changes.length);
    if (typeof image !== 'string' || image === '') return;
    holder[key] = changes.reduce((present, each, entry) => {
      const changed = changedImage(present, each);
      if (changed !== undefined) onChosen?.(entry);
      return changed ?? present;
    }, image);
  };
  // Looking everywhere finds the Pod templates of custom resources too.
  const visit = (value: unknown): void => {
    if (typeof value !== 'object' || value === null) return;
    const entries = Object.entries(value);
    cost.step(['images'], entries.length);
    for (const [key, item] of entries) {
      if (CONTAINER_LISTS.has(key) && Array.isArray(item)) for (const each of itemsOf(item)) change(each, 'image');
      else if (key === 'volumes' && isRecord(value) && value.containers !== undefined) {
        for (const volume of itemsOf(item)) change(fieldsOf(volume.image), 'reference');
      } else visit(item);
    }
  };
  // The defaults and examples in a schema are not containers.
  if (object.kind !== 'CustomResourceDefinition') visit(object);
}

/** Undefined if the change does not choose the image. */
function changedImage(image: string, change: ImageChange): string | undefined {
  const [tagged = '', oldDigest] = image.split('@');
  const colon = tagged.lastIndexOf(':');
  const hasTag = colon > tagged.lastIndexOf('/');
  const written = hasTag ? tagged.slice(0, colon) : tagged;
  const full = fullName(written);
  const prefix = change.from === undefined ? firstPart(full) : withCanonicalHost(change.from);
  if (!`${full}/`.startsWith(`${prefix}/`) || (change.name !== undefined && !hasName(full, change.name)))
    return undefined;

  const name = change.newName ?? (change.to === undefined ? written : change.to + full.slice(prefix.length));
  const tag = change.tag ?? (hasTag ? tagged.slice(colon + 1) : undefined);
  // A runtime ignores the tag of an image that has a digest, so the old digest would undo a new tag.
  const digest = change.digest ?? (change.tag === undefined ? oldDigest : undefined);
  return `${name}${tag === undefined ? '' : `:${tag}`}${digest === undefined ? '' : `@${digest}`}`;
}

/** A name without a registry matches in any, so that it still does after an earlier rule has chosen a mirror. */
function hasName(full: string, name: string): boolean {
  if (hasRegistry(name)) return full === fullName(name);
  const repository = full.slice(full.indexOf('/') + 1);
  return repository === name || repository === `library/${name}`;
}

/** As a container runtime reads it: nginx is docker.io/library/nginx. */
function fullName(name: string): string {
  const full = hasRegistry(name) ? withCanonicalHost(name) : `${DOCKER_HUB}/${name}`;
  return full.replace(/^docker\.io\/(?=[^/]+$)/, `${DOCKER_HUB}/library/`);
}

function withCanonicalHost(name: string): string {
  const host = firstPart(name).toLowerCase();
  return (host === 'index.docker.io' ? DOCKER_HUB : host) + name.slice(host.length);
}

function hasRegistry(name: string): boolean {
  return name.includes('/') && isHost(firstPart(name));
}

function isHost(part: string): boolean {
  return part === 'localhost' || (/[.:A-Z]/.test(part) && HOST.test(part));
}

function firstPart(name: string): string {
  return name.split('/', 1)[0] ?? '';
}

function isPrefix(text: string): boolean {
  const [host = '', ...path] = text.split('/');
  return isHost(host) && path.every((part) => COMPONENT.test(part));
}

function isName(text: string): boolean {
  return hasRegistry(text) ? isPrefix(text) : text.split('/').every((part) => COMPONENT.test(part));
}

function problemsIn(change: ImageChange): [keyof ImageChange, string][] {
  return FIELDS.flatMap(([field, isValid, wanted]): [keyof ImageChange, string][] => {
    const text = change[field];
    if (text === undefined || (text.length <= MAX_LENGTH && isValid(text))) return [];
    return [[field, `${quote(text)} is not valid; write ${wanted}`]];
  });
}
