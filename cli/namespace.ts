import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { readKubeconfigs, textField } from '../src/kube/kubeconfig-file.js';
import { wdsSource, type HubFlags } from './hub-flags.js';

/** As kubectl chooses it: the flag, then the context's namespace, then `default`. */
export async function namespaceFrom(flags: HubFlags & { namespace?: string }): Promise<string> {
  if (flags.namespace) return flags.namespace;
  const { path, context } = wdsSource(flags);
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const candidates = path ? [path] : listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = candidates.filter((file) => existsSync(file));
  if (files.length === 0) return 'default';
  const config = await readKubeconfigs(files);
  return (
    textField(config.context.get(context || (config.currentContext ?? ''))?.fields ?? {}, 'namespace') ?? 'default'
  );
}
