import { isPropertyName } from '../property-names.js';
import { EVERY_PROPERTY, type Properties } from '../work/render-hash.js';
import { Budget } from './budget.js';
import { render } from './evaluator.js';
import type { Data } from './values.js';

// The names go into the work's annotations, where room is short.
const MAX_READS_LENGTH = 200;

/** Expands the templates of one object for one cluster, on one budget, and notes which properties they read. */
export class Expander {
  private readonly budget = new Budget();
  private readonly names = new Set<string>();
  private entries: [string, string][] | undefined;
  private readonly data: Data;

  constructor(properties: Properties) {
    this.data = {
      get: (name) => {
        if (isPropertyName(name)) this.names.add(name);
        return properties.get(name);
      },
      entries: () => (this.entries ??= [...properties]),
    };
  }

  /** Throws a TemplateError. */
  expand(template: string): string {
    return render(template, this.data, this.budget);
  }

  reads(): string[] {
    const reads = [...this.names].sort();
    return this.entries || reads.join().length > MAX_READS_LENGTH ? [EVERY_PROPERTY] : reads;
  }
}
