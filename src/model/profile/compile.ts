import type { GroupResource } from '../../api/identity.js';
import { messageOf } from '../../kube/errors.js';
import { isRecord, type Fields } from '../../util/json.js';
import { oneLine, quote } from '../../util/text.js';
import { Expression, type Declarations } from '../cel/expression.js';
import { compileSelectors } from '../policy/selector.js';
import { parsePath, type Path } from '../transform-paths.js';
import type { DependencyRule, HealthRule, Profile } from './profile.js';

/** For each of `health`, `dependencies` and `replicas.sum`. The CRD states the same. */
const MAX_ITEMS = 16;
const VARIABLES: Declarations = new Map([['obj', undefined]]);
const TYPE_KEY = /^[a-z]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const SPELLING = 'the lower-case plural and the API group, as in secrets or databases.example.com';

/** Never throws. `spec` may be anything, since a hub may have another CRD. */
export function compileProfile(name: string, spec: unknown): Profile {
  return new ProfileReader().read(name, isRecord(spec) ? spec : {});
}

/** The inverse of `typeKey`. */
export function typeNamed(key: string): GroupResource {
  const [resource = '', ...group] = key.split('.');
  return { group: group.join('.'), resource };
}

class ProfileReader {
  private readonly errors: string[] = [];

  read(name: string, spec: Fields): Profile {
    if (name === 'secrets') {
      this.fail('metadata.name', "Secrets can have no profile, since its results could show a Secret's values");
    } else if (!TYPE_KEY.test(name)) {
      this.fail('metadata.name', `${quote(name)} names no type. Use ${SPELLING}`);
    }
    const health = this.list('spec.health', spec.health, (path, rule) => this.healthRule(path, rule));
    const dependencies = this.list('spec.dependencies', spec.dependencies, (path, rule) => this.dependency(path, rule));
    const replicas = this.replicas(spec.replicas);
    const { errors } = this;
    if (errors.length > 0) return { name, errors, health: [], dependencies: [], replicas: undefined, stateless: false };
    return { name, errors, health, dependencies, replicas, stateless: spec.stateless === true };
  }

  private healthRule(path: string, item: unknown): HealthRule | undefined {
    const rule = isRecord(item) ? item : {};
    const selector = compileSelectors([rule.objectSelector ?? {}], '');
    for (const problem of selector.problems) {
      this.fail(`${path}.objectSelector`, problem.replace(/^\[0\] is invalid: |\.$/g, ''));
    }
    const healthy = this.expression(`${path}.healthy`, rule.healthy);
    const [failed, message] = ['failed', 'message'].map((field) =>
      rule[field] === undefined ? undefined : this.expression(`${path}.${field}`, rule[field]),
    );
    const requireObservedGeneration = rule.requireObservedGeneration !== false;
    return healthy && { path, selector, healthy, failed, message, requireObservedGeneration };
  }

  private dependency(path: string, item: unknown): DependencyRule | undefined {
    const rule = isRecord(item) ? item : {};
    const resource = textOf(rule.resource);
    if (!TYPE_KEY.test(resource)) this.fail(`${path}.resource`, `${quote(resource)} names no type. Use ${SPELLING}`);
    const names = this.expression(`${path}.names`, rule.names);
    return names && { path, type: typeNamed(resource), names, optional: rule.optional === true };
  }

  private replicas(given: unknown): Profile['replicas'] {
    if (!isRecord(given)) return undefined;
    const path = this.fieldUnder('spec', 'spec.replicas.path', given.path);
    const sum = this.list('spec.replicas.sum', given.sum, (at, text) => this.fieldUnder('status', at, text));
    return path && { path, sum };
  }

  private fieldUnder(root: string, at: string, given: unknown): Path | undefined {
    const text = textOf(given);
    const path = parsePath(text);
    if (typeof path !== 'string' && path[0] === root && path.length > 1) return path;
    const isMisspelt = typeof path === 'string' && text.startsWith(`$.${root}`);
    return this.fail(at, `${quote(text)} ${isMisspelt ? path : `must name a field under $.${root}`}`);
  }

  private list<T>(path: string, items: unknown, read: (path: string, item: unknown) => T | undefined): T[] {
    if (items === undefined || items === null) return [];
    if (Array.isArray(items) && items.length <= MAX_ITEMS) {
      return items.map((item, index) => read(`${path}[${index}]`, item)).filter((each) => each !== undefined);
    }
    this.fail(path, `it must be a list of at most ${MAX_ITEMS} items`);
    return [];
  }

  private expression(path: string, text: unknown): Expression | undefined {
    try {
      return new Expression(textOf(text), VARIABLES);
    } catch (error) {
      return this.fail(path, messageOf(error));
    }
  }

  private fail(path: string, problem: string): undefined {
    this.errors.push(oneLine(`${path}: ${problem}.`));
    return undefined;
  }
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : '';
}
