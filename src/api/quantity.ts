const QUANTITY = /^([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([numkMGTPE]|[KMGTPE]i)?$/;

/** The amount of a quantity such as `1.5Gi`, rounded so that two spellings of it are equal. Undefined if it is none. */
export function amountOf(quantity: unknown): number | undefined {
  const [, digits, unit = ''] = QUANTITY.exec(String(quantity)) ?? [];
  if (digits === undefined) return undefined;
  const binary = unit.endsWith('i');
  const scale = binary ? 1024 ** ' KMGTPE'.indexOf(unit.charAt(0)) : 1000 ** ('num kMGTPE'.indexOf(unit || ' ') - 3);
  return Number((Number(digits) * scale).toPrecision(14));
}
