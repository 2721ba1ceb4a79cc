import { EXPAND_TEMPLATES, OWN_PREFIX, STATUS_LABELS } from '../../api/marks.js';
import { isRecord, stringifyJson, type Fields } from '../../util/json.js';
import { quote } from '../../util/text.js';
import { isLabelKey, isLabelValue, SPELLING } from '../policy/selector.js';
import { fieldsOf } from '../strip/fields.js';
import { isIdentity } from '../transform-paths.js';

const IDENTITY = "an Override cannot change an object's apiVersion, kind, name or namespace";
export const OWN_MARKS = `an Override cannot change Bindery's own labels and annotations, such as ${OWN_PREFIX}*`;
export const SECRET_DATA =
  "an Override cannot read or change a Secret's data; select another Secret for those clusters instead";
export const PROTOTYPE = 'the key __proto__ is not allowed';

/** Why no rule may write at this path of any object. Undefined if one may. */
export function whyProtected(path: readonly (string | number)[]): string | undefined {
  const [first, second, third] = path;
  if (first === undefined || isIdentity([first]) || isIdentity(path.slice(0, 2))) return IDENTITY;
  if (first === 'status') return 'a status is never delivered, so an Override cannot set one';
  if (first !== 'metadata') return undefined;
  if (second === undefined) return IDENTITY;
  if (second !== 'labels' && second !== 'annotations') return 'of metadata, only labels and annotations can be changed';
  return typeof third === 'string' && isOwnMark(third) ? OWN_MARKS : undefined;
}

/**
 * The JSON patch library copies a value by assignment, and tells a list by its `constructor`. A map with one of these
 * keys could so become a prototype, or a list of any length.
 */
export function whyUncopyable(value: unknown): string | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (Object.hasOwn(value, '__proto__')) return PROTOTYPE;
  if (Object.hasOwn(value, 'constructor')) return 'a JSON patch cannot write a map with the key constructor; use merge';
  return Object.values(value).map(whyUncopyable).find(Boolean);
}

export function isSecretData(field: string | undefined): boolean {
  return field === 'data' || field === 'stringData';
}

/** Compared before and after a rule, since one that replaces all the annotations names none of them. */
export function ownMarksOf(object: Fields): string {
  const { labels, annotations } = fieldsOf(object.metadata);
  const marks = [labels, annotations].map((all) => Object.entries(fieldsOf(all)).filter(([key]) => isOwnMark(key)));
  return stringifyJson(marks.map((entries) => entries.sort()));
}

/** The hub checks the metadata of each manifest, and would refuse the whole work for one bad label. */
export function whyBadMetadata(object: Fields): string | undefined {
  const metadata = fieldsOf(object.metadata);
  for (const field of ['labels', 'annotations']) {
    const all = metadata[field] ?? {};
    if (!isRecord(all)) return `metadata.${field} must be a map`;
    for (const [key, value] of Object.entries(all)) {
      if (typeof value !== 'string')
        return `metadata.${field} holds only strings; put the value of ${quote(key)} in quotes`;
      // The server reads the key of an annotation without regard to case.
      if (!isLabelKey(field === 'labels' ? key : key.toLowerCase()))
        return `${quote(key)} cannot be a key of metadata.${field}`;
      if (field === 'labels' && !isLabelValue(value))
        return `the label ${quote(key)} gets an invalid value; ${SPELLING}`;
    }
  }
  return undefined;
}

function isOwnMark(key: string): boolean {
  return key.startsWith(OWN_PREFIX) || key === EXPAND_TEMPLATES || STATUS_LABELS.includes(key);
}
