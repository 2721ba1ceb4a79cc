import { isRecord } from '../../util/json.js';

const MAX_LENGTH = 1_000;
const RESERVED = ['__proto__', 'constructor', 'prototype'];
const INDEX = /^(?:0|[1-9]\d*)$/;

/** The keys of a JSON pointer, or why it is not one. */
export function parsePointer(text: string): string[] | string {
  if (text.length > MAX_LENGTH) return `it is longer than ${MAX_LENGTH} characters`;
  if (!text.startsWith('/')) return 'it must start with /, as in /spec/replicas';
  const bad = text.search(/~(?![01])/);
  if (bad >= 0) return `it cannot be read at character ${bad + 1}; write ~0 for ~, and ~1 for a / within a key`;
  const keys = text.slice(1).split('/');
  const reserved = keys.find((key) => RESERVED.includes(key));
  if (reserved !== undefined) return `the key ${reserved} is not allowed in a path`;
  return keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function pointerText(keys: readonly string[]): string {
  return keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

/** Follows only an object's own fields and a list's items. `missing` is the part of the path that first leads nowhere. */
export function follow(root: unknown, keys: readonly string[]): { value: unknown } | { missing: string } {
  let value = root;
  for (const [index, key] of keys.entries()) {
    const present = Array.isArray(value)
      ? isIndex(key, value.length - 1)
      : isRecord(value) && Object.hasOwn(value, key);
    if (!present) return { missing: pointerText(keys.slice(0, index + 1)) };
    value = (value as Record<string, unknown>)[key];
  }
  return { value };
}

export function isIndex(key: string, highest: number): boolean {
  return INDEX.test(key) && Number(key) <= highest;
}
