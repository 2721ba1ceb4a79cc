import type { Scenario } from '../scenario.js';

export const interop: Scenario = () => Promise.reject(new Error('This scenario is not written yet.'));
