export const FIRST_PAGE_SIZE = 500;
/** A page is given up once it passes this, and asked for again with fewer items. */
export const MOST_PAGE_BYTES = 16 * 2 ** 20;
const MOST_PAGE_SIZE = 4_000;
const PAGE_CHARACTERS = 2_000_000;
// A server reads whole objects even when it sends their metadata, so time stands in for their size.
const PAGE_MS = 400;

/**
 * For each page, etcd counts every key that is left. So pages grow for as long as they stay small and quick. They fall
 * below the first size only to stay well within `MOST_PAGE_BYTES`.
 */
export function nextPageSize(size: number, last: { characters: number; ms: number }): number {
  const room = Math.min(2, PAGE_CHARACTERS / last.characters, PAGE_MS / last.ms);
  const quick = Math.max(FIRST_PAGE_SIZE, Math.min(MOST_PAGE_SIZE, Math.floor(size * room)));
  const fitting = Math.floor(size * Math.min(2, MOST_PAGE_BYTES / 2 / last.characters));
  return Math.max(1, Math.min(quick, fitting));
}

/** The size to try after a page was given up. The steps are large, as the server reads the whole of each attempt. */
export function reducedPageSize(size: number): number {
  return Math.ceil(size / 10);
}
