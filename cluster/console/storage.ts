/** A browser may block storage, and then throws. The console only forgets more. */
export function stored<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}
