import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { zeroRow, type Row } from './report.js';

// Longer than any write that Bindery puts off.
export const SETTLE_MS = 3000;
// The controller is this user, and the benchmark writes nothing while it counts. The server's own writes are not.
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata', users: ['admin'], verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'] }],
};

/** Finds writes in the audit log of an API server that is started with `flags`. */
export function auditWrites(dir: string) {
  const [policy, log] = [join(dir, 'audit.json'), join(dir, 'audit.log')];
  writeFileSync(policy, JSON.stringify(AUDIT_POLICY));
  const writesDuring = async (period: () => Promise<unknown>) => {
    const before = readFileSync(log).length;
    await period();
    return readFileSync(log).subarray(before).toString().split('\n').filter(Boolean);
  };
  return { flags: [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`], writesDuring };
}

export function noWritesRow(what: string, writes: string[]): Row {
  for (const { verb, requestURI } of writes.map((line) => JSON.parse(line))) console.error(what, verb, requestURI);
  return zeroRow(what, writes.length);
}
