// How a revision's content is cut into chunks, and put together again.
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { refOfKey } from '../../api/identity.js';
import { compare } from '../../util/collections.js';
import { canonicalJson, parseJson, type Fields } from '../../util/json.js';
import { digest } from '../../util/text.js';
import type { ObjectInfo } from '../object-info.js';
import { manifestOf, type Manifest } from '../work/manifest.js';
import { bareInfo, type RevisionContent, type RevisionObject, type RevisionSettings } from './content.js';

// A group ends after about one key in this many. Where it ends depends on the key alone, so an object that comes or goes
// changes no other group.
const USUAL_GROUP = 10;
const LARGEST_GROUP = 24;
// An object above this size has a group to itself, so that an edit of its neighbour does not store it again.
const LARGE_OBJECT_BYTES = 32 * 1024;
// etcd takes 1.5 MiB by default.
const MOST_CHUNK_LENGTH = 512 * 1024;
// Far above anything that is written, so that only a forged chunk meets it.
const MOST_GROUP_BYTES = 64 * 1024 * 1024;
const COMPRESSION = { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } };
const JOINER = '+';

type StoredInfo = Pick<
  ObjectInfo,
  'version' | 'uid' | 'resourceVersion' | 'labels' | 'options' | 'envelope' | 'specType'
>;

interface StoredObject extends Pick<RevisionObject, 'createOnly' | 'followed'> {
  readonly key: string;
  readonly info: StoredInfo;
  readonly manifest?: Fields | undefined;
  readonly delivered?: { readonly clusters: readonly string[]; readonly manifest?: Fields | undefined }[] | undefined;
}

/** What one item of a Revision's `chunks` holds. */
export interface Group {
  readonly settings?: RevisionSettings | undefined;
  readonly objects: readonly RevisionObject[];
}

export interface Encoded {
  /** A Revision's `spec.chunks`. */
  readonly chunks: string[];
  /** Each chunk's data, by its id. */
  readonly data: ReadonlyMap<string, string>;
}

export function encodeContent({ objects, settings }: RevisionContent): Encoded {
  const data = new Map<string, string>();
  const encode = (group: object): string => {
    const whole = brotliCompressSync(canonicalJson(group), COMPRESSION).toString('base64');
    const ids: string[] = [];
    for (let at = 0; at < whole.length; at += MOST_CHUNK_LENGTH) {
      const piece = whole.slice(at, at + MOST_CHUNK_LENGTH);
      ids.push(idOfData(piece));
      data.set(idOfData(piece), piece);
    }
    return ids.join(JOINER);
  };
  const ofObjects = groupsOf(objects.values()).map((group) => encode({ objects: group.map(storedFormOf) }));
  return { chunks: [encode({ settings }), ...ofObjects], data };
}

export function idOfData(data: string): string {
  return digest(data, 16);
}

/** The ids in some items of a Revision's `chunks`. */
export function idsIn(chunks: readonly string[]): string[] {
  return chunks.flatMap((item) => item.split(JOINER));
}

/** Throws if the pieces are not what `encodeContent` makes. */
export function decodeGroup(pieces: readonly string[]): Group {
  const text = brotliDecompressSync(Buffer.from(pieces.join(''), 'base64'), { maxOutputLength: MOST_GROUP_BYTES });
  const { settings, objects = [] } = parseJson(text.toString()) as {
    settings?: RevisionSettings;
    objects?: StoredObject[];
  };
  return { settings, objects: objects.map(objectOf) };
}

/** Undefined if no group has the settings. */
export function contentOfGroups(groups: readonly Group[]): RevisionContent | undefined {
  const settings = groups.find((group) => group.settings)?.settings;
  const objects = new Map(groups.flatMap((group) => group.objects.map((item) => [item.object.key, item] as const)));
  return settings && { settings, objects };
}

function groupsOf(objects: Iterable<RevisionObject>): RevisionObject[][] {
  const groups: RevisionObject[][] = [];
  let open: RevisionObject[] = [];
  for (const item of [...objects].sort((a, b) => compare(a.object.key, b.object.key))) {
    if (item.delivered || (item.manifest?.bytes ?? 0) > LARGE_OBJECT_BYTES) groups.push([item]);
    else if (open.push(item) === 1) groups.push(open);
    if (open.length === LARGEST_GROUP || parseInt(digest(item.object.key, 6), 16) % USUAL_GROUP === 0) open = [];
  }
  return groups;
}

function storedFormOf({ object, manifest, delivered, createOnly, followed }: RevisionObject): StoredObject {
  const { key, version, uid, resourceVersion, labels, options, envelope, specType } = object;
  const fieldsOf = (of: Manifest | undefined): Fields | undefined => of && (parseJson(of.text) as Fields);
  return {
    key,
    info: { version, uid, resourceVersion, labels, options, envelope, specType },
    manifest: fieldsOf(manifest),
    delivered: delivered?.map((each) => ({ clusters: each.clusters, manifest: fieldsOf(each.manifest) })),
    createOnly,
    followed,
  };
}

function objectOf({ key, info, createOnly, followed, ...stored }: StoredObject): RevisionObject {
  const manifest = stored.manifest && manifestOf(stored.manifest);
  const delivered = stored.delivered?.map((each) => ({
    ...each,
    manifest: each.manifest && manifestOf(each.manifest),
  }));
  const isKept = manifest?.markedToKeep ?? delivered?.some((each) => each.manifest?.markedToKeep);
  const object = bareInfo(refOfKey(key), { ...info, ...(isKept && { markedToKeep: true }) });
  return { object, manifest, delivered, createOnly, followed };
}
