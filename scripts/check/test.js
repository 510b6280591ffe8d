// `npm test`: builds everything, then runs GoogleTest beside jest. With arguments it runs jest alone,
// and builds what the chosen files need. Tests named LongSweep run only with LONG_SWEEPS=1.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const steps = require('../build/steps');
const { requirePlatform } = require('../build/toolchain');
const { bin, capture, main, readIfThere, root } = require('../build/tools');
const { compileTypeScript } = require('../build/typescript');
const { cleanEnv } = require('../../test/support/child');
const { targetsFor } = require('./targets');

const reports = path.join(root, '.cache/reports');

/** A runner that crashes, or fails outside any test, counts as one failure. */
async function runSuite(name, command, args, count, stdio = 'inherit') {
  const report = path.join(reports, `${name}.json`);
  // No test uses TLS, and each of their many Node processes would parse the certificates.
  const env = cleanEnv({ NODE_EXTRA_CA_CERTS: undefined });
  const child = spawn(command, args(report), { cwd: root, stdio, env });
  const [status, signal] = await once(child, 'exit');
  if (signal) console.error(`\nThe ${name} tests ended with ${signal}.`);
  const text = readIfThere(report);
  const { passed, failed } = text ? count(JSON.parse(text)) : { passed: 0, failed: 1 };
  return { passed, failed: Math.max(failed, status === 0 ? 0 : 1) };
}

/** Its output waits for `othersDone`, so that the two do not mix. */
async function runNativeTests(othersDone) {
  const program = path.join(steps.buildFolder, 'test/native/vrampool_tests');
  const filter = process.env.LONG_SWEEPS === '1' ? [] : ['--gtest_filter=-*LongSweep*'];
  const args = (report) => ['--gtest_brief=1', `--gtest_output=json:${report}`, ...filter];
  const count = ({ testsuites, failures }) => {
    const tests = testsuites.flatMap((suite) => suite.testsuite);
    const passed = tests.filter((test) => test.result === 'COMPLETED' && !test.failures).length;
    return { passed, failed: failures };
  };
  const log = path.join(reports, 'native.log');
  const output = fs.openSync(log, 'w');
  const result = await runSuite('native', program, args, count, ['ignore', output, output]);
  await othersDone;
  console.log(`\n${fs.readFileSync(log, 'utf8')}`);
  return result;
}

function runJest(extra) {
  const args = (report) => ['--json', `--outputFile=${report}`, ...extra];
  return runSuite('jest', bin('jest'), args, (result) => ({
    passed: result.numPassedTests,
    failed: result.numFailedTests + result.numRuntimeErrorTestSuites,
  }));
}

function filesChosenBy(extra) {
  const list = path.join(reports, 'files.json');
  capture(bin('jest'), ['--listTests', '--json', `--outputFile=${list}`, ...extra]);
  return JSON.parse(readIfThere(list) ?? '[]');
}

main(async () => {
  fs.rmSync(reports, { recursive: true, force: true });
  fs.mkdirSync(reports, { recursive: true });
  requirePlatform();
  steps.installDependencies();
  steps.installRuntimes();
  const extra = process.argv.slice(2);
  const targets = extra.length > 0 ? targetsFor(filesChosenBy(extra)) : ['all'];
  if (targets.length > 0) {
    compileTypeScript();
    steps.installGoogleTest();
    steps.buildWithCMake(targets);
  }

  const jest = runJest(extra);
  const results = await Promise.all(extra.length > 0 ? [jest] : [jest, runNativeTests(jest)]);
  const total = (kind) => results.reduce((sum, result) => sum + result[kind], 0);
  fs.writeFileSync(path.join(reports, 'counts'), `${total('passed')} ${total('failed')}\n`);
  console.log(`\nTests: ${total('passed')} passed, ${total('failed')} failed`);
  if (total('failed') > 0) process.exitCode = 1;
});
