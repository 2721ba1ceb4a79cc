import { spawnSync } from 'node:child_process';
import { expect } from 'vitest';
import { expectWeb, stageWeb } from '../../../support/mailbox-history.js';
import { POLICIES, useScene } from '../../../support/scene.js';
import { useClusters } from '../../../support/servers.js';

export const { hub, member } = useClusters({ hub: {}, member: {} });
export const scene = useScene(hub);
export const POLICY = `${POLICIES}/web`;
export const HELD = { type: 'RemovalsHeld', status: 'True', reason: 'MaxRemovals' };

export const annotate = (key: string, value: string | null) =>
  hub.api.patch(POLICY, { metadata: { annotations: { [`bindery.dev/${key}`]: value } } });
export const label = (name: string, app: string) =>
  hub.api.patch(scene.path('configmaps', name), { metadata: { labels: { app } } });
export const remove = (...names: string[]) =>
  Promise.all(names.map((name) => hub.api.delete(scene.path('configmaps', name))));
export const expectHeld = (removals: number) =>
  scene.expectCondition('web', { ...HELD, message: expect.stringMatching(`^${removals} removals?\\b`) });
/** What a command prints, which must exit with `code`. */
export function bindery(args: string[], input = '', code = 0) {
  const command = ['dist/cli/main.js', ...args, '--kubeconfig', hub.kubeconfig];
  const { status, stdout, stderr } = spawnSync('node', command, { input, encoding: 'utf8' });
  expect(status, stderr).toBe(code);
  return stdout;
}
export const approve = (...flags: string[]) => bindery(['approve', 'web', ...flags]);

export async function deliver(names: string[], key: string, value: string, options = {}) {
  await stageWeb(scene, names);
  await annotate(key, value);
  const controller = await scene.start(options);
  await expectWeb(scene, names);
  return controller;
}
