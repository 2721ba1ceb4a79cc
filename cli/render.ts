import { encodeYaml } from '../src/kube/yaml/encode.js';
import { renderObject } from '../src/tools/query/explain/render.js';
import { askAboutObject, type ObjectFlags } from './object-query.js';
import { printData, warn } from './output.js';

export interface RenderFlags extends ObjectFlags {
  cluster: string;
  policy?: string;
  output: 'yaml' | 'json';
}

export async function render(what: string, second: string | undefined, flags: RenderFlags): Promise<void> {
  const { cluster, policy, output } = flags;
  const { manifest, warnings } = await askAboutObject([what, second], flags, (observer, query) =>
    renderObject(observer, { ...query, cluster }, policy),
  );
  for (const warning of warnings) warn(`warning: ${warning}`);
  if (output === 'json') printData(output, manifest);
  else process.stdout.write(encodeYaml(manifest));
}
