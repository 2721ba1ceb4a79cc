import type { IncomingMessage } from 'node:http';

/** The bound on any answer, and on any line of a watch. An object that etcd stores is under 10 MiB as JSON. */
export const MOST_ANSWER_BYTES = 64 * 2 ** 20;

/** The reason of an answer that was given up for its size. */
export const ANSWER_TOO_LARGE = 'AnswerTooLarge';

/** Resolves to undefined, and closes the connection, once the body passes `mostBytes`. The caller must listen for errors. */
export function readBody(stream: IncomingMessage, mostBytes: number): Promise<string | undefined> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    stream.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= mostBytes) return void chunks.push(chunk);
      chunks.length = 0;
      resolve(undefined);
      stream.destroy();
    });
    stream.on('end', () => resolve(Buffer.concat(chunks.splice(0)).toString()));
  });
}

export function describeExcess(what: string, mostBytes: number): string {
  return `${what} is over ${mostBytes / 2 ** 20} MiB, which Bindery does not read; check the server address`;
}
