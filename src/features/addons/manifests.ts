import { groupOf } from '../../api/identity.js';
import { NAMESPACES } from '../../api/well-known.js';
import { DecodeError, decodeManifests, type DecodedManifest } from '../../kube/yaml/decode.js';
import { CRD_KIND, groupKind, NAMESPACE_KIND } from '../../model/object-id.js';
import { isRecord } from '../../util/json.js';
import { Failure } from './failures.js';

/** These come first, in this order, and have no namespace. */
const RANKS = new Map([CRD_KIND, NAMESPACE_KIND].map((type, rank) => [type, rank]));

export type IsNamespaced = (group: string, kind: string) => boolean;

/** Helm's output as objects to apply: CRDs, then Namespaces, then the rest in Helm's order. */
export async function manifestsFrom(
  output: Buffer,
  namespace: string,
  isNamespaced: IsNamespaced,
): Promise<DecodedManifest[]> {
  const rendered = (await decode(output)).filter(belongsToInstall);
  const ownScopes = new Map(rendered.flatMap(scopeOf));
  const home = { apiVersion: 'v1', kind: NAMESPACES.kind, metadata: { name: namespace } };
  // Of two with one identity the later wins, so a chart may bring the Namespace itself.
  const byIdentity = new Map<string, DecodedManifest>();
  for (const manifest of [home, ...rendered]) {
    const type = groupKind(manifest);
    const namespaced =
      !RANKS.has(type) && (ownScopes.get(type) ?? isNamespaced(groupOf(manifest.apiVersion), manifest.kind));
    const { namespace: stated, ...metadata }: DecodedManifest['metadata'] = manifest.metadata;
    const placed = namespaced ? stated || namespace : undefined;
    byIdentity.set(`${type}/${placed ?? ''}/${metadata.name}`, {
      ...manifest,
      metadata: placed ? { ...metadata, namespace: placed } : metadata,
    });
  }
  const rank = (manifest: DecodedManifest): number => RANKS.get(groupKind(manifest)) ?? RANKS.size;
  return [...byIdentity.values()].sort((a, b) => rank(a) - rank(b));
}

async function decode(output: Buffer): Promise<DecodedManifest[]> {
  try {
    return (await decodeManifests('chart.yaml', output)).map(({ manifest }) => manifest);
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    throw new Failure('RenderFailed', `${placeOf(output, error.position?.line)}: ${error.reason}`);
  }
}

/** Helm starts each document with a comment that names its template. */
function placeOf(output: Buffer, line = 0): string {
  const before = output.toString().split(/\r\n?|\n/, line);
  const header = before.findLastIndex((text, index) => before[index - 1] === '---' && text.startsWith('# Source: '));
  const template = /^# Source: ([\w.+@/-]{1,300})$/.exec(before[header] ?? '')?.[1];
  if (template === undefined) return "the chart's output";
  return `${template}, line ${Math.max(line - header - 1, 1)} of the rendered document`;
}

/** Applied like any other object, a hook for tests, deletion or rollback would run at once. */
function belongsToInstall({ metadata }: DecodedManifest): boolean {
  const hooks = metadata.annotations?.['helm.sh/hook'];
  return hooks === undefined || /install|upgrade/i.test(hooks);
}

function scopeOf({ apiVersion, kind, spec }: DecodedManifest): [string, boolean][] {
  if (groupKind({ apiVersion, kind }) !== CRD_KIND || !isRecord(spec) || !isRecord(spec.names)) return [];
  return [[`${String(spec.group)}/${String(spec.names.kind)}`, spec.scope !== 'Cluster']];
}
