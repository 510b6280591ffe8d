// Preloads a file in the worker threads that --import does not reach.
import { syncBuiltinESMExports } from 'node:module';
import threads from 'node:worker_threads';
import { warn } from '../../base/errors';

export function preloadInWorkers(file: string): void {
  threads.Worker = new Proxy(threads.Worker, {
    construct(Worker, [source, options]: [string | URL, threads.WorkerOptions?], target): object {
      const start = (given: unknown): object =>
        Reflect.construct(Worker, [source, given], target) as object;
      if (!options?.eval && !Array.isArray(options?.execArgv)) return start(options);
      const execArgv = [...(options.execArgv ?? process.execArgv), '--require', file];
      try {
        return start({ ...options, execArgv });
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ERR_WORKER_INVALID_EXEC_ARGV') throw error;
        // The process has flags that a worker may inherit, but may not be given.
        const worker = start(options);
        warn("A worker made with eval needs NODE_OPTIONS='--require vrampool/register' here.");
        return worker;
      }
    },
  });
  syncBuiltinESMExports();
}
