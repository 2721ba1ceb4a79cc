import type { Controller } from '../../cluster/controller.js';

export interface Sample {
  name: string;
  labels: Record<string, string>;
  value: number;
}

export function parseSamples(text: string): Sample[] {
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = '', value]) => ({
    name: name!,
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, text]) => [key, text])),
    value: Number(value),
  }));
}

/** The sum of the series that have these labels; undefined if there is none. */
export async function valueOf(controller: Controller, name: string, labels: Record<string, string> = {}) {
  const found = parseSamples(await controller.metrics()).filter(
    (sample) => sample.name === name && Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
  );
  return found.length === 0 ? undefined : found.reduce((total, { value }) => total + value, 0);
}

// Prometheus adds these as it scrapes.
const TARGET_LABELS = ['job', 'instance'];
const GROUPING = /\bby \(([^)]*)\)/g;
const SELECTOR = /\b([a-z_]\w*)\b(?!\()(?:\{([^}]*)\})?/gi;
const NOT_SELECTORS = /\[[^\]]*\]|\b(?:sum|max) by \([^)]*\)|\b(?:and|or|unless)\b/g;

/** What an expression, and the legend or summary that goes with it, names that the samples do not have. */
export function unknownIn(samples: Sample[], expr: string, caption = ''): string[] {
  const unknown: string[] = [];
  const selected: Sample[] = [];
  for (const [, name, matchers = ''] of expr.replace(NOT_SELECTORS, ' ').matchAll(SELECTOR)) {
    const series = samples.filter((sample) => sample.name === name);
    if (series.length === 0) unknown.push(name!);
    selected.push(...series);
    for (const [, label, operator, text] of matchers.matchAll(/(\w+)\s*(=~|!~|!=|=)\s*"([^"]*)"/g)) {
      if (TARGET_LABELS.includes(label!)) continue;
      for (const wanted of operator!.endsWith('~') ? text!.split('|') : [text!]) {
        const values = series.flatMap(({ labels }) => labels[label!] ?? []);
        if (!values.some((value) => new RegExp(`^${wanted}$`).test(value))) unknown.push(`${label}=${wanted}`);
      }
    }
  }
  const present = [...TARGET_LABELS, ...selected.flatMap(({ labels }) => Object.keys(labels))];
  const grouped = [...expr.matchAll(GROUPING)].flatMap(([, labels]) => labels!.split(/,\s*/));
  const shown = [...caption.matchAll(/\{\{\s*(?:\$labels\.)?(\w+)\s*\}\}/g)].map(([, label]) => label!);
  return [
    ...unknown,
    ...grouped.filter((label) => !present.includes(label)),
    ...shown.filter((label) => !(grouped.length > 0 ? grouped : present).includes(label)),
  ];
}
