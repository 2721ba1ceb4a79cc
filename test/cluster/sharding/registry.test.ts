// One file for vitest, so that these topics share their Redis.
import './registry/shards.js';
import './registry/redis-faults.js';
