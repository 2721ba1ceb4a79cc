export const FIRST_PAGE_SIZE = 500;
const MOST_PAGE_SIZE = 4_000;
const PAGE_CHARACTERS = 2_000_000;
// A server reads whole objects even when it sends their metadata, so time stands in for their size.
const PAGE_MS = 400;

/** For each page, etcd counts every key that is left. So pages grow for as long as they stay small and quick. */
export function nextPageSize(size: number, last: { characters: number; ms: number }): number {
  const room = Math.min(2, PAGE_CHARACTERS / last.characters, PAGE_MS / last.ms);
  return Math.max(FIRST_PAGE_SIZE, Math.min(MOST_PAGE_SIZE, Math.floor(size * room)));
}
