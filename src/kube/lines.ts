import { StringDecoder } from 'node:string_decoder';

/** Splits UTF-8 chunks into lines. Each byte is searched once, and no chunk is kept. */
export class LineSplitter {
  private readonly decoder = new StringDecoder();
  private unfinished = '';

  /** The lines that this chunk completes, without blank ones. */
  push(chunk: Buffer): string[] {
    const lines: string[] = [];
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end !== -1; end = chunk.indexOf(0x0a, start)) {
      const line = this.unfinished + this.decoder.end(chunk.subarray(start, end));
      if (line.trim()) lines.push(line);
      this.unfinished = '';
      start = end + 1;
    }
    this.unfinished += this.decoder.write(chunk.subarray(start));
    return lines;
  }

  /** The characters of the line that has yet to end. */
  get pendingLength(): number {
    return this.unfinished.length;
  }

  get midLine(): boolean {
    return this.unfinished !== '';
  }
}
