import { hash } from 'node:crypto';

export function digest(text: string, length: number): string {
  return hash('sha256', text, 'hex').slice(0, length);
}

/** A user's text inside a message: escaped, and cut before it can crowd out the rest. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text);
}

/** Text for a status, cut to length. Half a surrogate pair would come back changed, and be written again for ever. */
export function storable(text: string, most = 1_000): string {
  return Buffer.from(text.length > most ? `${text.slice(0, most)}…` : text).toString();
}

/** As `storable`, for text that others wrote and that a terminal may show. */
export function oneLine(text: string, most = 400): string {
  return storable(text, most).replace(/\p{Cc}/gu, ' ');
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** The first few, and how many more. */
export function someOf(items: readonly string[], most = 3): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

/** UTF-8, or UTF-16 as Windows saves it, with every line ending made a line feed. */
export function decodeText(bytes: Uint8Array, { fatal = false } = {}): string {
  const littleEndian = (bytes[0] === 0xff && bytes[1] === 0xfe) || bytes[1] === 0;
  const bigEndian = (bytes[0] === 0xfe && bytes[1] === 0xff) || bytes[0] === 0;
  const text = new TextDecoder(littleEndian ? 'utf-16le' : bigEndian ? 'utf-16be' : 'utf-8', { fatal }).decode(bytes);
  return text.replace(/\r\n?/g, '\n');
}
