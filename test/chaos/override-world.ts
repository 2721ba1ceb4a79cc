// Policies with Overrides, which go on changing through every fault but those in which the release runs.
import { setTimeout as delay } from 'node:timers/promises';
import { ApiError, type Api } from '../support/api.js';
import { PATCHED, STAMP, stampRules, ZONE_RULES, ZONES } from './override-model.js';
import { eventually } from './patience.js';
import type { Random } from './random.js';
import type { Rig } from './rig.js';
import { HOME, names, thing, type Thing, type World, type WorldChange } from './world.js';

const OVERRIDES = '/apis/bindery.dev/v1alpha1/overrides';
const ANNOTATION = 'bindery.dev/overrides';
const NAMED = `${STAMP},${ZONES}`;

export const PATCHING = names('patching', 2);
/** It names no Override, and selects an object that the first of those does, with a lower priority. */
const PLAIN = 'unpatching';

const patched = ({ kind, metadata }: Thing): Thing => ({
  kind,
  metadata: { ...metadata, labels: { [PATCHED]: 'yes' } },
});
export const SHARED = patched(thing('patched-shared'));
/** These move between the two policies. */
const MOVING = names('patched', 3).map((name, index) => patched(thing(name, index)));

export class OverrideWorld {
  private isOn = false;
  private edition = 0;
  private making: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly api: Api,
    private readonly world: World,
  ) {}

  /** The policies come before their Overrides. */
  async start(rig: Rig) {
    const { world } = this;
    await world.write(SHARED, 'patched-shared');
    for (const each of MOVING) await world.write(each, PATCHING[0]);
    for (const [index, name] of PATCHING.entries()) {
      const apps = index === 0 ? [name, 'patched-shared'] : [name];
      await world.setPolicy(name, apps, [{ fleet: 'yes' }], { annotations: { [ANNOTATION]: NAMED } });
    }
    await this.put(ZONES, ZONE_RULES);
    await this.edit();
    await rig.onHome([SHARED]);
    await world.setPolicy(PLAIN, ['patched-shared'], [{ name: HOME }], {
      annotations: { 'bindery.dev/priority': '-1' },
    });
    await rig.shows(PLAIN, 'Conflict', { status: 'True' });
    this.isOn = true;
  }

  /** The Overrides go before their policies. */
  async stop(rig: Rig) {
    this.isOn = false;
    await Promise.allSettled([this.making]);
    await rig.discard(PLAIN, []);
    for (const name of [STAMP, ZONES]) await this.api.delete(`${OVERRIDES}/${name}`);
    await rig.discard(PATCHING[1]!, []);
    await rig.discard(PATCHING[0]!, [SHARED, ...MOVING]);
    await rig.offHome([SHARED, ...MOVING]);
  }

  /** Writes a new edition. One write follows another, so that editions only rise. */
  edit(): Promise<number> {
    return this.inTurn(async () => {
      await this.put(STAMP, stampRules(++this.edition));
      return this.edition;
    });
  }

  changes(random: Random): WorldChange[] {
    const { world } = this;
    const whileOn = (make: () => Promise<unknown>) => async () => this.isOn && this.inTurn(make);
    const annotate = (policy: string, value: string | null) => world.annotatePolicy(policy, { [ANNOTATION]: value });
    return [
      { weight: 6, isEdit: true, make: whileOn(() => world.write(random.pick([SHARED, ...MOVING]))) },
      { weight: 3, make: whileOn(() => world.write(random.pick(MOVING), random.pick(PATCHING))) },
      { weight: 3, make: whileOn(() => this.put(STAMP, stampRules(++this.edition))) },
      {
        weight: 1,
        make: whileOn(() =>
          this.without(
            () => this.api.delete(`${OVERRIDES}/${ZONES}`),
            () => this.put(ZONES, ZONE_RULES),
          ),
        ),
      },
      {
        weight: 1,
        make: whileOn(() =>
          this.without(
            () => annotate(PATCHING[0]!, null),
            () => annotate(PATCHING[0]!, NAMED),
          ),
        ),
      },
    ];
  }

  /** Takes something away, edits an object meanwhile, and puts it back even if the server is away for a while. */
  private async without(take: () => Promise<unknown>, restore: () => Promise<unknown>) {
    try {
      await take();
      await this.world.write(SHARED);
      // It outlasts the controller's grace, so that only freezing keeps the object back.
      await delay(1_200);
    } finally {
      await eventually(restore);
    }
  }

  private inTurn<T>(make: () => Promise<T>): Promise<T> {
    const made = this.making.then(make, make);
    this.making = made;
    return made;
  }

  private put(name: string, rules: object[]) {
    const override = { apiVersion: 'bindery.dev/v1alpha1', kind: 'Override', metadata: { name }, spec: { rules } };
    return eventually(() =>
      this.api.patch(`${OVERRIDES}/${name}`, override).catch((error: unknown) => {
        if (error instanceof ApiError && error.status === 404) return this.api.create(OVERRIDES, override);
        throw error;
      }),
    );
  }
}
