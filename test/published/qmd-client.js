// Asks qmd's MCP server two questions, so that each of its models is needed again.
const { spawn } = require('node:child_process');
const { createInterface } = require('node:readline');

const server = spawn('qmd', ['mcp'], { stdio: ['pipe', 'pipe', 'inherit'] });
const answers = createInterface(server.stdout)[Symbol.asyncIterator]();
const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);

async function call(id, method, params) {
  send({ id, method, params });
  return JSON.parse((await answers.next()).value).result;
}

async function main() {
  const clientInfo = { name: 'check', version: '1' };
  await call(0, 'initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
  send({ method: 'notifications/initialized' });
  for (const query of ['orchards', 'submarines']) {
    const result = await call(query, 'tools/call', {
      name: 'query',
      arguments: { searches: [{ type: 'vec', query }] },
    });
    console.log(JSON.stringify(result.structuredContent.results));
  }
  server.stdin.end();
}

main();
