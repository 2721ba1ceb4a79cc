// KubeStellar's transport controller wraps what Bindery's Bindings list.
import assert from 'node:assert/strict';
import { eventually, type Json } from '../../support/api.js';
import type { Hub } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { zeroRow, type Row } from '../report.js';
import { Application } from './application.js';
import type { Item } from './objects.js';

const nameOf = ({ kind, metadata }: Json) => `${kind}/${metadata.name}`;

export async function deliverBindings(hub: Hub, transport: string): Promise<Row[]> {
  hub.bindery.flags = ['--controllers=binding'];
  await hub.restartController();
  return new KubeStellar(hub, { transport }).running(async () => {
    const application = await Application.create(hub.api, 'wrapped');
    const { items, once, configMaps } = application;
    const [edited, deselected] = configMaps as [Item, Item];
    const wraps = (wanted: Item[]) =>
      eventually(async () => {
        const manifests = (await application.works()).flatMap(({ spec }) => spec.workload.manifests);
        assert.deepEqual(manifests.map(nameOf).sort(), wanted.map(({ type, name }) => `${type.kind}/${name}`).sort());
      });

    await wraps(items);
    await application.shows('Synced', 'ReconcileSuccess');
    const { metadata, spec } = (await application.copiesOf(once))[0]!.work;
    assert.equal(metadata.annotations['bindery.dev/hub'], undefined, 'Bindery wrote the work.');
    const config = spec.manifestConfigs.find(({ resourceIdentifier }: Json) => resourceIdentifier.name === once.name);
    assert.equal(config.updateStrategy.type, 'CreateOnly');

    await application.edit(edited, 'second');
    await eventually(async () => assert.equal((await application.copiesOf(edited))[0]?.manifest.data.value, 'second'));

    await application.giveTo(null, deselected);
    await wraps(items.filter((item) => item !== deselected));

    await application.deletePolicy();
    const what = `Works left after KubeStellar's transport delivered, edited and removed ${items.length} objects`;
    return [zeroRow(what, (await application.works()).length)];
  });
}
