export type ControllerName = 'binding' | 'transport' | 'member' | 'status' | 'resources';

export interface Settings {
  readonly wdsName: string;
  /** Undefined means every group. */
  readonly apiGroups: readonly string[] | undefined;
  readonly controllers: readonly ControllerName[];
  readonly holdRemovals: boolean;
  readonly adopt: boolean;
  readonly maxSizeWrapped: number;
  readonly maxNumWrapped: number;
}

const DEFAULT_CONTROLLERS: readonly ControllerName[] = ['binding', 'transport', 'member', 'status'];
const CONTROLLERS: readonly ControllerName[] = [...DEFAULT_CONTROLLERS, 'resources'];

export const DEFAULTS = {
  wdsName: 'wds1',
  controllers: DEFAULT_CONTROLLERS,
  // OCM's webhook refuses more.
  maxSizeWrapped: 500 * 1024,
  // A work's record of its objects must fit in the 256 KiB that annotations may take.
  maxNumWrapped: 1000,
} as const;

export function settingsFrom(given: Partial<Settings>): Settings {
  const wdsName = given.wdsName ?? DEFAULTS.wdsName;
  if (!/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(wdsName) || wdsName.length > 63) {
    throw new Error(
      `The WDS name ${JSON.stringify(wdsName)} is not valid: use at most 63 lower-case letters, digits, "-" and ".".`,
    );
  }
  const controllers = given.controllers ?? DEFAULTS.controllers;
  const unknown = controllers.find((name) => !CONTROLLERS.includes(name));
  if (unknown !== undefined || controllers.length === 0) {
    const cause =
      unknown === undefined ? 'No controller is named' : `There is no controller ${JSON.stringify(unknown)}`;
    throw new Error(`${cause}: choose from ${CONTROLLERS.join(', ')}.`);
  }
  const maxSizeWrapped = positive('max-size-wrapped', given.maxSizeWrapped ?? DEFAULTS.maxSizeWrapped);
  if (maxSizeWrapped > DEFAULTS.maxSizeWrapped) {
    throw new Error(`max-size-wrapped is ${maxSizeWrapped}, but OCM takes at most ${DEFAULTS.maxSizeWrapped} bytes.`);
  }
  const maxNumWrapped = positive('max-num-wrapped', given.maxNumWrapped ?? DEFAULTS.maxNumWrapped);
  return {
    wdsName,
    apiGroups: given.apiGroups?.length ? given.apiGroups : undefined,
    controllers,
    holdRemovals: given.holdRemovals ?? false,
    adopt: given.adopt ?? false,
    maxSizeWrapped,
    maxNumWrapped: Math.min(maxNumWrapped, DEFAULTS.maxNumWrapped),
  };
}

function positive(name: string, value: number): number {
  if (!Number.isSafeInteger(value) || value < 1) throw new Error(`${name} is ${value}: give a whole number above 0.`);
  return value;
}
