const { runNode, standinEnv } = require('../support/child');

const serve = (env) => runNode(['examples/serve.js'], { env });

test.each([
  ['the host', { VRAMPOOL_BACKEND: 'host' }],
  ['a pool too small for all its clients', { VRAMPOOL_BACKEND: 'host', VRAMPOOL_LIMIT: '96MiB' }],
  ['the stand-in driver', standinEnv({ VRAMPOOL_BACKEND: 'cuda' })],
])('the demo serves every request on %s', async (_, env) => {
  const { status, stdout, stderr } = await serve(env);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toMatch(/Served 64 requests.*all of it intact.*weights/s);
});

test('the demo explains a bad setting without a stack trace', async () => {
  const { status, stderr } = await serve({ VRAMPOOL_LIMIT: '256' });
  expect(status).toBe(1);
  expect(stderr).toMatch(/^Cannot use "256" for VRAMPOOL_LIMIT.*256MiB\?\n$/);
});
