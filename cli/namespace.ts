import { existsSync } from 'node:fs';
import { defaultKubeconfigs } from '../src/kube/kubeconfig.js';
import { readKubeconfigs, textField } from '../src/kube/kubeconfig-file.js';
import { wdsSource, type HubFlags } from './hub-flags.js';

/** As kubectl chooses it: the flag, then the context's namespace, then `default`. */
export async function namespaceFrom(flags: HubFlags & { namespace?: string }): Promise<string> {
  if (flags.namespace) return flags.namespace;
  const { path, context } = wdsSource(flags);
  const files = (path ? [path] : defaultKubeconfigs()).filter((file) => existsSync(file));
  if (files.length === 0) return 'default';
  const config = await readKubeconfigs(files);
  const chosen = config.context.get(context || (config.currentContext ?? ''));
  return textField(chosen?.fields ?? {}, 'namespace') ?? 'default';
}
