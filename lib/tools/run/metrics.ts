// The launcher's Prometheus endpoint.
import { once } from 'node:events';
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { getSystemErrorMap } from 'node:util';
import { makeError } from '../../base/errors';
import type { GroupStats } from '../../native/groups';
import { CONTENT_TYPE, type MemberSample, metricsText } from '../../prometheus/text';
import { print } from '../cli/output';

export interface Address {
  host: string;
  port: number;
}

/** A stopped process must not hold up the figures of the others. */
const ANSWER_TIMEOUT_MS = 2000;

async function sampleAt(path: string): Promise<MemberSample[]> {
  try {
    const socket = connect(path).setTimeout(ANSWER_TIMEOUT_MS, () => socket.destroy());
    return [(await json(socket)) as MemberSample];
  } catch (error) {
    // A process that was killed has left its socket behind.
    if ((error as NodeJS.ErrnoException).code === 'ECONNREFUSED') rmSync(path, { force: true });
    return [];
  }
}

async function scrape(sockets: string, groups: () => GroupStats[]): Promise<string> {
  const samples = await Promise.all(
    readdirSync(sockets).map((name) => sampleAt(join(sockets, name))),
  );
  return metricsText(samples.flat(), groups());
}

/** `sockets` is the folder to make for the members' sockets. */
export async function serveMetrics(
  { host, port }: Address,
  sockets: string,
  groups: () => GroupStats[],
): Promise<Server> {
  mkdirSync(sockets);
  const server = createServer(({ url = '' }, response) => {
    if (!/^\/(metrics)?(\?|$)/.test(url))
      return void response.writeHead(404).end('See /metrics.\n');
    scrape(sockets, groups).then(
      (text) => response.writeHead(200, { 'content-type': CONTENT_TYPE }).end(text),
      (error: unknown) => response.writeHead(500).end(`${String(error)}\n`),
    );
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    const { errno = 0, message } = cause as NodeJS.ErrnoException;
    const problem = getSystemErrorMap().get(errno)?.[1] ?? message;
    throw makeError('CONFIG', `--metrics cannot listen on port ${port} of ${host}: ${problem}.`);
  }
  // A connection that cannot be accepted is no reason to end the launcher.
  server.on('error', () => undefined);
  if (port === 0) {
    print(
      process.stderr,
      `vrampool: metrics are on port ${(server.address() as AddressInfo).port}.`,
    );
  }
  return server;
}
