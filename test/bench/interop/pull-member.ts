// A member that OCM's agent serves, with a record of every change to it.
import assert from 'node:assert/strict';
import type { Sandbox } from '../../../src/tools/sandbox/sandbox.js';
import { Api, eventually, until, type History } from '../../support/api.js';
import { CLUSTER, type Hub, type Reachable } from '../hub.js';
import { WorkAgent } from '../peers/work-agent.js';
import { collectionOf, pathOf, TYPES, type Item, type Type } from './objects.js';

const BUILT_IN = Object.values(TYPES).filter(({ group }) => !group.startsWith(TYPES.widget.group));

export class PullMember {
  private constructor(
    readonly at: Reachable,
    readonly agent: WorkAgent,
    private readonly histories: Map<Type, History>,
  ) {}

  static async run<T>(sandbox: Sandbox, hub: Hub, program: string, use: (member: PullMember) => Promise<T>) {
    const server = await sandbox.startApiServer(CLUSTER);
    const at = { server, api: new Api(server) };
    const agent = await WorkAgent.install(program, hub, at);
    // The agent marks what it applies with owner references, so a wrong one must be able to do its harm.
    await sandbox.startControllerManager(server, ['garbagecollector', 'namespace', 'pvc-protection']);
    const histories = new Map<Type, History>();
    for (const type of BUILT_IN) histories.set(type, await at.api.watch(collectionOf(type)));
    try {
      return await agent.running(() => use(new PullMember(at, agent, histories)));
    } finally {
      for (const history of histories.values()) history.stop();
    }
  }

  get(item: Item) {
    return this.at.api.get(pathOf(item));
  }

  async receives(items: Item[]) {
    for (const item of items) await eventually(() => this.get(item));
  }

  async loses(items: Item[]) {
    for (const item of items)
      await eventually(async () => assert.equal(await this.at.api.find(pathOf(item)), undefined));
  }

  hasValue(item: Item, value: string) {
    return eventually(async () => assert.equal((await this.get(item)).data.value, value));
  }

  /** Those that have ever been deleted, or had a second UID, up to this moment. */
  async disturbed(items: Item[]): Promise<string[]> {
    const paths: string[] = [];
    for (const item of items) {
      const present = await this.at.api.find(pathOf(item));
      const eventsOf = () =>
        this.histories
          .get(item.type)!
          .events.filter(
            ({ object: { metadata } }) => metadata.name === item.name && metadata.namespace === item.namespace,
          );
      const version = present?.metadata.resourceVersion;
      if (present) await until(() => eventsOf().some(({ object }) => object.metadata.resourceVersion === version));
      const harmed = eventsOf().some(
        ({ type, object: { metadata } }) =>
          type === 'DELETED' || metadata.deletionTimestamp || metadata.uid !== present?.metadata.uid,
      );
      if (!present || harmed) paths.push(pathOf(item));
    }
    return paths;
  }

  /** Throws unless none was disturbed, and gives their number. */
  async kept(items: Item[], when: string): Promise<number> {
    const disturbed = await this.disturbed(items);
    assert.deepEqual(disturbed, [], `Objects were deleted or made again on the member ${when}: ${disturbed}`);
    return disturbed.length;
  }
}
