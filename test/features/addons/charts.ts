import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { Json } from '../../support/api.js';

export const CHART_YAML = 'apiVersion: v2\nname: demo\nversion: 1.0.0\n';

/** Packed by tar, since `helm package` refuses some of the broken charts that the tests need. */
export function pack(files: Record<string, string>): Buffer {
  const dir = mkdtempSync(join(tmpdir(), 'chart-'));
  try {
    for (const [name, text] of Object.entries({ 'Chart.yaml': CHART_YAML, ...files })) {
      mkdirSync(dirname(join(dir, 'demo', name)), { recursive: true });
      writeFileSync(join(dir, 'demo', name), text);
    }
    return execFileSync('tar', ['-czf', '-', 'demo'], { cwd: dir, env: { ...process.env, COPYFILE_DISABLE: '1' } });
  } finally {
    rmSync(dir, { recursive: true });
  }
}

export const deploymentOf = (helm: Json): Json => ({ metadata: { name: 'db' }, helm });

export const rawDeployment = (files: Record<string, string>, values?: Json): Json =>
  deploymentOf({ rawChart: pack(files).toString('base64'), values });

/** A template whose fifth line is `data`'s first. */
export const configMap = (data: string, name = 'a') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata:\n  ${data}\n`;

export const isNamespaced = (_group: string, kind: string) => !kind.startsWith('Cluster');
export const TARGET = { registration: 'postgres', seed: { name: 'east' } };
