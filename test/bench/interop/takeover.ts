// The stages of docs/migrating.md, on a hub that KubeStellar has filled and a member that OCM's agent serves.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { packagePath } from '../../../src/util/package-root.js';
import { eventually, until, type Json } from '../../support/api.js';
import { BINDINGS, CLUSTER, POLICIES, type Hub } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { zeroRow, type Row } from '../report.js';
import { rested } from '../usage.js';
import { Application } from './application.js';
import { entriesOf } from './differences.js';
import { create, itemOf, pathOf, TYPES, type Item } from './objects.js';
import type { PullMember } from './pull-member.js';

const HOLD = '--hold-removals';
const BOTH_STAGES = '--controllers=binding,status,transport';

export async function takeOver(hub: Hub, member: PullMember, programs: { manager: string; transport: string }) {
  const manager = new KubeStellar(hub, { manager: programs.manager });
  const transport = new KubeStellar(hub, { transport: programs.transport });
  try {
    await hub.bindery.stop();
    await manager.start();
    await transport.start();
    const shop = await Application.create(hub.api, 'shop');
    const retired = await Application.create(hub.api, 'retired');
    return await new Migration(hub, member, manager, transport, shop, retired).run();
  } finally {
    await Promise.all([manager.stop(), transport.stop()]);
  }
}

class Migration {
  private edits = 0;

  constructor(
    private readonly hub: Hub,
    private readonly member: PullMember,
    private readonly manager: KubeStellar,
    private readonly transport: KubeStellar,
    private readonly shop: Application,
    private readonly retired: Application,
  ) {}

  async run(): Promise<Row[]> {
    const { hub, member, manager, transport, shop, retired } = this;
    // KubeStellar sends this and Bindery does not, so there is a removal to hold.
    const skipped = itemOf(TYPES.account, shop.name, 'default');
    await create(hub.api, skipped, { labels: { policy: shop.name } });
    // Nor does it send this, whose owner is selected. It holds data, so it must stay even then.
    const claim = itemOf(TYPES.claim, shop.name, 'owned');
    const { apiVersion, kind, metadata: owner } = await hub.api.get(pathOf(shop.once));
    const ownerReferences = [{ apiVersion, kind, name: owner.name, uid: owner.uid, controller: true }];
    await create(hub.api, claim, { labels: { policy: shop.name }, ownerReferences });
    const items = [...shop.items, ...retired.items, claim];
    await member.receives([...items, skipped]);
    const listed = await this.listed();

    await manager.stop();
    await this.runBindery('--controllers=binding,status', HOLD);
    await retired.shows('Synced', 'ReconcileSuccess');
    await retired.shows('Ready', 'TransportOff');
    await shop.shows('RemovalsHeld', 'Flag');
    assert.deepEqual(await this.listed(), listed);
    await this.editFlows();

    await transport.stop();
    await this.runBindery(BOTH_STAGES, HOLD);
    await this.editFlows();
    await this.upToDate(retired);
    await member.kept([...items, skipped], 'while removals were held');
    await this.runBindery(BOTH_STAGES);
    await member.loses([skipped]);
    await until(async () => (await shop.copiesOf(claim)).length === 0);
    await this.upToDate(shop);
    const inTakeover = await member.kept(items, 'by the takeover');

    const { metadata } = await hub.api.get(`${POLICIES}/${retired.name}`);
    assert.ok(metadata.finalizers.includes('bindingpolicy.kubestellar.io/kscontroller'));
    await retired.deletePolicy();
    const orphans = [retired.namespace, retired.claim];
    await member.loses(retired.items.filter((item) => !orphans.includes(item)));
    await member.kept(orphans, 'with their policy');

    await this.goBack();
    const onReturn = await member.kept(shop.items, 'on the way back');
    await this.goDirect();
    const onJoining = await member.kept(shop.items, 'as it became direct');
    return [
      zeroRow(`Of ${items.length} objects, those made again by taking over from KubeStellar`, inTakeover),
      zeroRow(`Of ${shop.items.length} objects, those made again by going back to KubeStellar`, onReturn),
      zeroRow(`Of ${shop.items.length} objects, those made again by taking over from OCM's agent too`, onJoining),
    ];
  }

  private async goBack() {
    const { hub, manager, transport } = this;
    await hub.bindery.stop();
    await manager.start();
    await rested(manager.processes, manager.quietMs);
    await transport.start();
    await this.editFlows();
  }

  /** All three stages, with the first two as one. */
  private async goDirect() {
    const { member, manager, transport, shop } = this;
    await Promise.all([manager.stop(), transport.stop()]);
    await this.runBindery(BOTH_STAGES, HOLD);
    await this.editFlows();
    await member.agent.stop();
    await this.runBindery(HOLD);
    await this.command('join', CLUSTER, `--cluster-kubeconfig=${member.at.server.kubeconfig}`, '--replace');
    await this.runBindery();
    await this.editFlows();
    await shop.shows('Ready', 'Applied');
  }

  private async runBindery(...flags: string[]) {
    const { hub } = this;
    hub.bindery.flags = [`--its-kubeconfig=${hub.server.kubeconfig}`, '--wds-name=wds1', ...flags];
    await hub.restartController();
  }

  private async command(...args: string[]): Promise<string> {
    const { kubeconfig } = this.hub.server;
    const all = [packagePath('dist/cli/main.js'), ...args, `--its-kubeconfig=${kubeconfig}`];
    return (await promisify(execFile)(process.execPath, all, { env: { KUBECONFIG: kubeconfig } })).stdout;
  }

  private async listed(): Promise<Json[]> {
    return (await this.hub.api.list(BINDINGS)).flatMap(({ spec }) => entriesOf(spec));
  }

  private async editFlows() {
    const item: Item = this.shop.configMaps[this.edits++]!;
    await this.shop.edit(item, 'second');
    await this.member.hasValue(item, 'second');
  }

  private async upToDate(application: Application) {
    await until(async () =>
      (await application.works()).every(({ metadata }) => metadata.annotations['bindery.dev/hub']),
    );
    await application.shows('Ready', 'Applied');
    await eventually(async () => assert.match(await this.command('status', application.name), /member +up to date/));
  }
}
