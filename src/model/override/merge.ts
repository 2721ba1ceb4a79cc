import { fieldSchema, retainsKeys, type Schema } from '../../kube/schemas.js';
import { isRecord, type Fields } from '../../util/json.js';
import { quote, someOf } from '../../util/text.js';
import { itemsOf } from '../strip/fields.js';
import { RuleError, type Findings, type Position } from './fault.js';
import type { Cost } from './limits.js';
import { whyProtected } from './protected.js';
import { isCast } from './values.js';

const DIRECTIVE = '$patch';
const OTHER_DIRECTIVES = /^\$(?:retainKeys$|setElementOrder\/|deleteFromPrimitiveList\/)/;

export function checkMerge(merge: Fields, at: Position, findings: Findings): void {
  const visit = (value: unknown, path: Position): void => {
    const here = [...at, ...path];
    // The object and its metadata may be merged into, but not replaced.
    const passesThrough = isRecord(value) && !isCast(value) && !Object.hasOwn(value, DIRECTIVE);
    const holdsIdentity = path.length === 0 || (path.length === 1 && path[0] === 'metadata');
    const refusal = passesThrough && holdsIdentity ? undefined : whyProtected(path);
    if (refusal !== undefined) return findings.error(here, refusal);
    if (Array.isArray(value)) return value.forEach((item, index) => visit(item, [...path, index]));
    for (const [key, item] of isRecord(value) ? Object.entries(value) : []) {
      if (key === DIRECTIVE) {
        if (item !== 'delete' && item !== 'replace') findings.error([...here, key], 'write delete or replace');
      } else if (OTHER_DIRECTIVES.test(key)) {
        findings.error([...here, key], `this directive is not supported; use ${DIRECTIVE}: replace, or jsonPatch`);
      } else {
        const fix = `kubectl apply drops a null, unless it has --server-side; write {${DIRECTIVE}: delete}`;
        if (item === null) findings.warning([...here, key], fix);
        visit(item, [...path, key]);
      }
    }
  };
  visit(merge, []);
}

/** Changes the object in place, and shares nothing with the patch. Without a schema, every list is replaced. */
export function applyMerge(object: Fields, patch: Fields, schema: Schema | undefined, cost: Cost): void {
  cost.place(['merge'], patch, 0);
  new Merger(cost).map(object, patch, schema);
}

class Merger {
  private readonly at: (string | number)[] = ['merge'];

  constructor(private readonly cost: Cost) {}

  map(target: Fields, patch: Fields, schema: Schema | undefined): Fields {
    for (const [field, value] of Object.entries(patch)) {
      if (field === DIRECTIVE) continue;
      this.at.push(field);
      const child = fieldSchema(schema, field);
      // A member would drop the field without a word, and run the object unpatched.
      if (child === undefined && schema?.properties !== undefined) {
        this.fail(
          "the hub's schema for this type has no such field; check its spelling and the rule's objects, or restart Bindery if the hub has gained the field since",
        );
      }
      const old = Object.hasOwn(target, field) ? target[field] : undefined;
      if (value === null || directiveOf(value) === 'delete') delete target[field];
      else {
        const merged = this.value(old, value, child);
        if (old !== undefined || !onlyDeletes(value)) target[field] = merged;
      }
      this.at.pop();
    }
    return target;
  }

  private value(old: unknown, patch: unknown, schema: Schema | undefined, isChoice = retainsKeys(schema)): unknown {
    this.requireType(patch, schema);
    if (Array.isArray(patch)) return this.list(Array.isArray(old) ? old : [], patch, schema);
    if (!isRecord(patch)) return patch;
    const keeps = isRecord(old) && directiveOf(patch) !== 'replace' && !(isChoice && makesAnotherChoice(old, patch));
    return this.map(keeps ? old : {}, patch, schema);
  }

  private list(old: unknown[], patch: unknown[], schema: Schema | undefined): unknown[] {
    const merges = schema?.['x-kubernetes-patch-strategy']?.includes('merge') && !patch.some(asksToReplaceList);
    const key = schema?.['x-kubernetes-patch-merge-key'];
    let items = merges ? old : [];
    for (const [index, item] of patch.entries()) {
      if (asksToReplaceList(item)) continue;
      this.at.push(index);
      this.cost.step(this.at, merges ? items.length : 1);
      if (merges && schema && key !== undefined) items = this.withItem(items, item, key, schema);
      else if (directiveOf(item) === 'delete')
        this.fail('this list is replaced whole; list the items to keep, or use jsonPatch');
      else if (!merges || !items.includes(item)) items.push(this.value(undefined, item, schema?.items));
      this.at.pop();
    }
    return items;
  }

  private withItem(items: unknown[], patch: unknown, key: string, list: Schema): unknown[] {
    if (!isRecord(patch) || (patch[key] ?? undefined) === undefined) {
      this.fail(`the items of this list are merged by ${key}, so give one; or add the item {${DIRECTIVE}: replace}`);
    }
    this.requireType(patch[key], fieldSchema(list.items, key));
    const matches = (item: unknown): boolean => isRecord(item) && isSameItem(item, patch, key, list);
    if (directiveOf(patch) === 'delete') return items.filter((item) => !matches(item));
    const merge = (old: unknown): unknown => this.value(old, patch, list.items, retainsKeys(list));
    // Items may share a key, as variables of one name do, and the patch is merged into each.
    const found = items.filter(matches).length;
    for (let extra = 1; extra < found; extra += 1) this.cost.place(this.at, patch, 0);
    if (found > 0) return items.map((item) => (matches(item) ? merge(item) : item));
    if (list.items?.definition?.endsWith('.Container') && patch.image === undefined) {
      const names = someOf(itemsOf(items).map(({ name }) => String(name))) || 'none';
      this.fail(`no container is named ${quote(String(patch.name))} (it has ${names}), and a new one needs an image`);
    }
    return [...items, merge(undefined)];
  }

  private requireType(value: unknown, schema: Schema | undefined): void {
    const wanted = schema?.type;
    if (wanted === undefined || schema?.format === 'int-or-string' || schema?.definition?.endsWith('.Quantity')) return;
    const given = typeOf(value);
    if (given === wanted || (given === 'integer' && wanted === 'number')) return;
    let fix = '';
    if (wanted === 'string' && typeof value !== 'object') fix = '; put the value in quotes';
    else if (given === 'string' && wanted !== 'object' && wanted !== 'array') {
      fix = `; leave out the quotes or, for a template, write {$${wanted === 'boolean' ? wanted : 'number'}: '{{ .name }}'}`;
    }
    this.fail(`this field is of type ${wanted}, not ${given}${fix}`);
  }

  private fail(message: string): never {
    throw new RuleError(this.at, message);
  }
}

function directiveOf(value: unknown): unknown {
  return isRecord(value) ? value[DIRECTIVE] : undefined;
}

function asksToReplaceList(item: unknown): boolean {
  return directiveOf(item) === 'replace' && Object.keys(item as Fields).length === 1;
}

/** To delete from a map or list that is absent must not leave an empty one, which can mean something else. */
function onlyDeletes(patch: unknown): boolean {
  if (patch === null || directiveOf(patch) === 'delete') return true;
  const parts: unknown[] = typeof patch === 'object' ? Object.values(patch) : [];
  return parts.length > 0 && parts.every(Array.isArray(patch) ? (item) => directiveOf(item) === 'delete' : onlyDeletes);
}

/** A port is known by its protocol too, which is the only kind of second key that has a default. */
function isSameItem(item: Fields, patch: Fields, key: string, list: Schema): boolean {
  const agrees = (other: string): boolean => {
    const fallback = fieldSchema(list.items, other)?.default;
    return !fallback || (item[other] ?? fallback) === (patch[other] ?? fallback);
  };
  return item[key] === patch[key] && (list['x-kubernetes-list-map-keys'] ?? []).every(agrees);
}

/** A volume has one source and a strategy one type, so a patch that gives another must drop the fields of the first. */
function makesAnotherChoice(old: Fields, patch: Fields): boolean {
  return Object.entries(patch).some(([field, value]) => {
    if (onlyDeletes(value)) return false;
    return isRecord(value) ? old[field] === undefined : old[field] !== undefined && old[field] !== value;
  });
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return typeof value === 'bigint' || Number.isInteger(value) ? 'integer' : typeof value;
}
