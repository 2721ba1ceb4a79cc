/** Kubernetes allows only ASCII in keys, so these are all the keys that a template can spell as `.name`. */
export function isPropertyName(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name);
}
