import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { apiVersionOf, typeKey } from '../api/identity.js';
import type { ResourceType } from '../api/object.js';
import { obtain } from '../util/collections.js';
import { isRecord } from '../util/json.js';
import { packagePath } from '../util/package-root.js';
import type { KubeClient } from './client.js';
import type { ServedType } from './discovery.js';
import { groupVersionPath } from './paths.js';

/** The part of an OpenAPI v3 schema that Bindery reads. */
export interface Schema {
  type?: string;
  format?: string;
  default?: unknown;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
  'x-kubernetes-map-type'?: string;
  'x-kubernetes-list-map-keys'?: string[];
  'x-kubernetes-patch-merge-key'?: string;
  'x-kubernetes-patch-strategy'?: string;
  'x-kubernetes-group-version-kind'?: { group: string; version: string; kind: string }[];
  /** The name that a reference to it used. */
  definition?: string;
}

interface CrdSpec {
  group?: string;
  scope?: string;
  names?: { plural?: string; kind?: string };
  versions?: { name?: string; served?: boolean; schema?: { openAPIV3Schema?: Schema } }[];
}

export interface Defined {
  readonly type: ServedType;
  readonly schema: Schema | undefined;
}

export function fieldSchema(schema: Schema | undefined, field: string): Schema | undefined {
  if (schema?.properties && Object.hasOwn(schema.properties, field)) return schema.properties[field];
  return typeof schema?.additionalProperties === 'object' ? schema.additionalProperties : undefined;
}

/** Whether the map, or each item of the list, holds exclusive choices. */
export function retainsKeys(schema: Schema | undefined): boolean {
  return schema?.['x-kubernetes-patch-strategy']?.includes('retainKeys') ?? false;
}

/** A type for each version that a CRD serves. */
export function typesDefinedBy(crd: Readonly<Record<string, unknown>>): Defined[] {
  const { group, scope, names, versions } = (crd.spec ?? {}) as CrdSpec;
  const [resource, kind] = [names?.plural, names?.kind];
  if (!group || !resource || typeof kind !== 'string' || !Array.isArray(versions)) return [];
  const common = { group, resource, kind, namespaced: scope === 'Namespaced', singular: kind.toLowerCase() };
  return versions
    .filter((version) => version?.served)
    .map(({ name: version = '', schema }) => ({
      type: { ...common, version, shortNames: [], hasStatus: false, verbs: ['get', 'list', 'watch'] },
      schema: schema?.openAPIV3Schema,
    }));
}

/** The schemas of types, from their servers' OpenAPI documents, which every user may read. */
export class Schemas {
  private readonly documents = new Map<string, Promise<Schema[]>>();
  private readonly own = new Map<string, Promise<Schema | undefined>>();

  /** For a type of Bindery's own: the fields that Bindery reads, whichever CRD is installed. */
  ofOwn(type: ResourceType): Promise<Schema | undefined> {
    return obtain(this.own, typeKey(type), async () => {
      const text = await readFile(packagePath('k8s', 'crds', `${typeKey(type)}.yaml`), 'utf8');
      return typesDefinedBy(parse(text) as Record<string, unknown>)[0]?.schema;
    });
  }

  /** Undefined if the server publishes none. */
  async of(client: KubeClient, type: ResourceType): Promise<Schema | undefined> {
    const schemas = await obtain(this.documents, `${client.server} ${apiVersionOf(type)}`, () =>
      readSchemas(client, type).catch(() => []),
    );
    return schemas.find((schema) => describes(schema, type));
  }
}

/** Every schema in the OpenAPI document of one group and version. */
export async function readSchemas(
  client: KubeClient,
  { group, version }: Pick<ResourceType, 'group' | 'version'>,
): Promise<Schema[]> {
  return linkedSchemas(await client.request<unknown>('GET', `/openapi/v3${groupVersionPath(group, version)}`));
}

export function describes(schema: Schema, { group, kind }: Pick<ResourceType, 'group' | 'kind'>): boolean {
  return schema['x-kubernetes-group-version-kind']?.some((of) => of.group === group && of.kind === kind) ?? false;
}

/** A document's schemas, with each reference filled in from what it refers to. */
function linkedSchemas(document: unknown): Schema[] {
  const all = (document as { components?: { schemas?: Record<string, Schema> } } | null)?.components?.schemas ?? {};
  const references: [Schema, string][] = [];
  const collect = (schema: unknown): void => {
    if (!isRecord(schema)) return;
    // Descriptions are most of a document, and a controller keeps its schemas for as long as it runs.
    schema.description = undefined;
    const { $ref, allOf } = schema as { $ref?: unknown; allOf?: { $ref?: unknown }[] };
    const target = $ref ?? allOf?.[0]?.$ref;
    if (typeof target === 'string') references.push([schema, target.slice(target.lastIndexOf('/') + 1)]);
    const fields = isRecord(schema.properties) ? Object.values(schema.properties) : [];
    for (const child of [schema.items, schema.additionalProperties, ...fields]) collect(child);
  };
  Object.values(all).forEach(collect);
  for (const [schema, definition] of references) Object.assign(schema, { ...all[definition], ...schema, definition });
  return Object.values(all);
}
