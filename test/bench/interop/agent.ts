// OCM's work agent applies Bindery's ManifestWorks.
import assert from 'node:assert/strict';
import { eventually } from '../../support/api.js';
import type { Hub } from '../hub.js';
import { zeroRow, type Row } from '../report.js';
import { Application } from './application.js';
import { crdOf, create, define, itemOf, TYPES, type Item } from './objects.js';
import type { PullMember } from './pull-member.js';

const MAX_WORK_BYTES = 20_000;
const HEIR = 'heir';

export async function applyWorks(hub: Hub, member: PullMember): Promise<Row[]> {
  hub.bindery.flags = [`--max-size-wrapped=${MAX_WORK_BYTES}`];
  await hub.restartController();
  const application = await Application.create(hub.api, 'pulled');
  const { name, namespace, claim, once, configMaps } = application;
  const [crd, widget] = [crdOf(TYPES.widget), itemOf(TYPES.widget, name, name)];
  await define(hub.api, TYPES.widget, { labels: { policy: name } });
  await create(hub.api, widget, { labels: { policy: name } });
  const items = [...application.items, crd];
  const [edited, deselected] = configMaps as [Item, Item];
  const [growing, moving] = [configMaps.slice(2, 10), configMaps.slice(10)];

  await member.receives([...items, widget]);
  await application.shows('Ready', 'Applied');

  await application.edit(once, 'second');
  await application.edit(edited, 'second');
  await member.hasValue(edited, 'second');
  await eventually(async () => {
    const { work, manifest } = (await application.copiesOf(once))[0]!;
    assert.equal(manifest.data.value, 'second');
    const applied = work.status.conditions.find(({ type }: { type: string }) => type === 'Applied');
    assert.equal(applied.observedGeneration, work.metadata.generation);
  });
  assert.equal((await member.get(once)).data.value, 'first', 'The agent updated a createOnly object.');

  await application.addPolicy(HEIR);
  await Promise.all(moving.map((item) => application.giveTo(HEIR, item)));
  for (const item of moving) await eventually(async () => assert.deepEqual(await application.copiesOf(item), []));
  const outgrown = await outgrow(application, member, growing);

  for (const item of [claim, deselected]) await application.giveTo(null, item);
  await member.loses([deselected]);
  await eventually(async () => assert.deepEqual(await application.copiesOf(claim), []));
  for (const policy of [name, HEIR]) await application.shows('Ready', 'Applied', policy);
  const staying = items.filter((item) => item !== deselected);
  const disturbed = await member.kept(staying, 'by edits and moves');

  for (const policy of [name, HEIR]) await application.deletePolicy(policy);
  const orphans = [namespace, claim, crd];
  await member.loses([widget, ...items.filter((item) => !orphans.includes(item))]);
  for (const item of orphans) assert.equal((await member.get(item)).metadata.ownerReferences, undefined);
  const moves = `${moving.length} moves between policies and ${outgrown} between works`;
  return [
    zeroRow(`Of ${staying.length} objects, those that OCM's agent made again, through ${moves}`, disturbed),
    zeroRow(
      'Of a Namespace, a claim and a CRD, those that went with their policy',
      await member.kept(orphans, 'at last'),
    ),
  ];
}

/** Grows each object until its work has no room for it, and gives how many moved. */
async function outgrow(application: Application, member: PullMember, items: Item[]): Promise<number> {
  const value = 'x'.repeat(MAX_WORK_BYTES - 3000);
  const homeOf = (item: Item) =>
    eventually(async () => {
      const copies = await application.copiesOf(item);
      assert.equal(copies.length, 1);
      return copies[0]!.work.metadata.name;
    });
  let moved = 0;
  for (const item of items) {
    const before = await homeOf(item);
    await application.edit(item, value);
    await member.hasValue(item, value);
    if ((await homeOf(item)) !== before) moved += 1;
  }
  assert.ok(moved > 0, 'No object moved to another work.');
  return moved;
}
