/** The value is 0.`digits` times ten to the power of `point`. Zero has no digits. */
interface Decimal {
  readonly digits: string;
  readonly point: number;
}

/** A float's magnitude for the verbs e, f and g. With no precision, g takes the fewest digits that tell it apart. */
export function formatFloat(value: number, verb: string, precision: number | undefined): string {
  const magnitude = Math.abs(value);
  if (verb === 'g') {
    const wanted = precision === undefined ? undefined : Math.max(precision, 1);
    const decimal = wanted === undefined ? shortest(magnitude) : rounded(exact(magnitude), wanted);
    const { digits, point } = decimal;
    return point < -3 || point > (wanted ?? 6)
      ? scientific(decimal, digits.length - 1)
      : fixed(decimal, Math.max(digits.length - point, 0));
  }
  const places = precision ?? 6;
  const all = exact(magnitude);
  return verb === 'e' ? scientific(rounded(all, places + 1), places) : fixed(rounded(all, all.point + places), places);
}

function decimalOf(digits: string, point: number): Decimal {
  let end = digits.length;
  while (digits[end - 1] === '0') end -= 1;
  return { digits: digits.slice(0, end), point: end === 0 ? 1 : point };
}

function shortest(value: number): Decimal {
  const [mantissa = '', exponent] = value.toExponential().split('e');
  return decimalOf(mantissa.replace('.', ''), Number(exponent) + 1);
}

function exact(value: number): Decimal {
  let [scaled, doublings] = [value, 0];
  for (; !Number.isInteger(scaled); doublings += 1) scaled *= 2;
  const digits = String(BigInt(scaled) * 5n ** BigInt(doublings));
  return decimalOf(digits, digits.length - doublings);
}

// Ties go to the even digit, where toFixed would round them up.
function rounded(decimal: Decimal, keep: number): Decimal {
  const { digits, point } = decimal;
  if (keep >= digits.length) return decimal;
  if (keep < 0) return decimalOf('', 1);
  const [kept, rest] = [BigInt(digits.slice(0, keep)), digits.slice(keep)];
  const result = String(rest > '5' || (rest === '5' && kept % 2n === 1n) ? kept + 1n : kept);
  return decimalOf(result, point + result.length - keep);
}

function withFraction(whole: string, fraction: string, places: number): string {
  return places > 0 ? `${whole}.${fraction.padEnd(places, '0')}` : whole;
}

function fixed({ digits, point }: Decimal, places: number): string {
  if (point <= 0) return withFraction('0', '0'.repeat(-point) + digits, places);
  return withFraction(digits.slice(0, point).padEnd(point, '0'), digits.slice(point), places);
}

function scientific({ digits, point }: Decimal, places: number): string {
  const exponent = String(Math.abs(point - 1)).padStart(2, '0');
  return `${withFraction(digits[0] ?? '0', digits.slice(1), places)}e${point < 1 ? '-' : '+'}${exponent}`;
}
