import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { parseAllDocuments } from 'yaml';
import { ensureBinaries } from '../../src/tools/sandbox/binaries.js';
import { packagePath } from '../../src/util/package-root.js';
import type { Json } from '../support/api.js';

export const CHART = packagePath('k8s', 'chart');

/**
 * Without `kubeconfig` it can reach no cluster, least of all the developer's own.
 * `values` is null for a command that takes none.
 */
export async function helm(args: string[], values: Json = {}, kubeconfig = packagePath('no-such-kubeconfig')) {
  const programs = await ensureBinaries(['helm']);
  const env = { KUBECONFIG: kubeconfig, HOME: `${kubeconfig}.home` };
  const running = promisify(execFile)(programs.helm, values ? [...args, '--values=-'] : args, { env });
  running.child.stdin!.end(values ? JSON.stringify(values) : undefined);
  return (await running).stdout;
}

export async function render(values: Json): Promise<Json[]> {
  const text = await helm(['template', 'bindery', CHART, '--kube-version=1.34.0'], values);
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}
