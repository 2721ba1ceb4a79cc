import { shortName } from '../work/names.js';

const DIGEST_LENGTH = 8;

export function revisionName(policy: string, number: number, digest: string): string {
  return `${shortName(policy)}-${number}-${digest.slice(0, DIGEST_LENGTH)}`;
}

/** 0 for a text that is no revision's name. */
export function numberInName(revision: string): number {
  return Number(/-(\d{1,9})-[0-9a-f]+$/.exec(revision)?.[1] ?? 0);
}

/** Whether the revision of this name has the content of which `digestOf` gave this. */
export function hasDigest(revision: string | undefined, digest: string): boolean {
  return revision?.endsWith(`-${digest.slice(0, DIGEST_LENGTH)}`) ?? false;
}

/** Policies share no chunks, so each can collect its own. */
export function chunkName(policy: string, id: string): string {
  return `${shortName(policy)}-${id}`;
}

export function isRevisionOf(policy: string, revision: string): boolean {
  const prefix = `${shortName(policy)}-`;
  return revision.startsWith(prefix) && /^\d+-[0-9a-f]+$/.test(revision.slice(prefix.length));
}
